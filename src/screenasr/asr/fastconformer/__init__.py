"""FastConformer CTC, RNNT and TDT models, such as Parakeet."""
