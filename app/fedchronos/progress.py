"""The commands' messages and progress bars, for Python programs."""

from fedchronos_common.progress import show_progress

__all__ = ["show_progress"]
