"""The nerfstudio adapter. A run's config.yml stores the dotted names of its classes, so they must not change."""
