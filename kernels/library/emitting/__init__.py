"""Writes LLVM straight into the function that calls the library, so that no wrapper has to be compiled."""
