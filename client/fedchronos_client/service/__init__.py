"""A site on a real machine: joining, its checks, the SuperNode's sandbox, and its processes."""
