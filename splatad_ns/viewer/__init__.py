"""The viser application behind `splatad view`, and the controls that `ns-viewer` shares with it."""
