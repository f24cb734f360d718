"""The errors that users are meant to see."""

OUT_OF_MEMORY = (
    "there is not enough memory. Take fewer series (--top, --markets) or origins, "
    "a smaller --batch-size or --context, or a smaller model"
)


class FedChronosError(Exception):
    """Something that the user can put right. The message names the cause and, where there is one, the remedy."""


def is_out_of_memory(error: Exception) -> bool:
    """PyTorch and the threading library report it as a plain RuntimeError."""
    signs = ("allocate memory", "out of memory", "bad_alloc", "can't start new thread", "could not create a primitive")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)
