"""What joining a federation has changed, in words."""


def describe_joining(with_run: float, prior_alone: float, naive: str) -> str:
    """Say what a run changed, from two errors that are shares of the naive one."""
    gain = 1 - with_run / prior_alone
    change = f"{'lowered' if gain > 0 else 'RAISED'} the error by {abs(gain):.1%}"
    figures = f"{with_run:.3f} of the {naive}'s, against {prior_alone:.3f} with the prior alone"
    return f"Joining {change if abs(gain) >= 0.0005 else 'did not change the error'}: {figures}."
