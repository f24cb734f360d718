"""The base of everything that is stored or sent as JSON."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from fedchronos_common.errors import FedChronosError


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    where = ".".join(str(part) for part in problem["loc"]).replace("_", "-")
    message = problem["msg"].removeprefix("Value error, ")
    return f"{where}: {message}" if where else message


class Record(BaseModel):
    """Frozen, and strict about unknown names and numbers that are not finite."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, protected_namespaces=())

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """Build a record from what a user gave, with an error that they can read."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise FedChronosError(first_problem(error)) from error

    def but(self, **changes: Any) -> Self:
        return self.checked(**{**dict(self), **changes})
