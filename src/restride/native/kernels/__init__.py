"""Each kernel: its generator, specialised by item size but never by shape, and what it offers."""
