"""Data whose causal links are known."""

from xcausal.synthetic.globe import vegetation

__all__ = ["vegetation"]
