"""Recipes, training jobs, run directories, distillation and sweeps."""
