"""Python's operators and indexing, as compiled code has them: checked, and fused on arrays."""
