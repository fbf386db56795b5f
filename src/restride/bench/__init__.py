"""Time restride beside its peers and beside a plain copy. `restride bench` is built on this."""
