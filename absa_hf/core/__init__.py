"""Everything that inference needs.

These files are copied beside a model's weights for `trust_remote_code`. So the package is flat,
imports only torch, transformers and what they install (numpy and regex), and reaches a sibling
only as `from .sibling import name`.
"""
