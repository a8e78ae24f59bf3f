"""Trains, evaluates and renders many logs, variants and seeds, each as a job on Ray. docs/batch.md is the manual."""
