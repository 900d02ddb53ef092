"""From counts to verdicts, with no input or output."""
