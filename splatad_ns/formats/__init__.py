"""How things are stored and shown: versions, safe writes, YAML, point and splat files, tables and pages."""
