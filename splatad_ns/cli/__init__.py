"""The `splatad` command, with a file for each verb."""
