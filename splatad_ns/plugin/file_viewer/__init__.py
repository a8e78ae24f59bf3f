"""`splatad view`: a scene file or a splat file in the browser, without a run. docs/viewer.md describes it for users."""
