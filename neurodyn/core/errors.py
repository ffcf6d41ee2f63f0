"""The two ways in which neurodyn declines to give an answer."""


class InputError(ValueError):
    """Input that cannot be used. The message is `key` followed by `problem`."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key, self.problem = key, problem

    def __str__(self) -> str:
        return f"{self.key} {self.problem}".strip()


class SolverError(RuntimeError):
    """A numerical method could not reach the accuracy it promises."""
