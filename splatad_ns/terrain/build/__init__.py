"""From aerial scans to packets. `build.build_terrain` names the steps."""
