"""The gRPC service that AlpaSim and CARLA's NuRec client call."""
