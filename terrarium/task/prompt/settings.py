"""The keys of a prompt task's `task.yaml`."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from terrarium.task.settings import AnyCase, DatasetSettings, Parts, Text, Texts

SCORERS = ("exact", "contains", "label", "regex", "numeric", "math", "grid", "rubric")


class PromptSettings(DatasetSettings):
    range: tuple[float, float] | None = (0, 1)
    format: Annotated[Literal["aime", "arc"] | None, AnyCase] = None
    prompt: str | Parts | None = None
    scorer: Text
    input: Annotated[Texts, Field(min_length=1)] = Field(default=["input"])
    expected: Text | None = None
    rubric: Text | None = None
    tolerance: Annotated[float, Field(ge=0)] = 0
    case_sensitive: bool = False
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None

    @property
    def scorer_file(self) -> str | None:
        return None if self.scorer in SCORERS else self.scorer

    @property
    def answer_column(self) -> str:
        """The column of reference answers. Empty for a rubric or a custom scorer without one."""
        if self.expected:
            return self.expected
        return "" if self.scorer == "rubric" or self.scorer_file else "expected"

    @field_validator("scorer")
    @classmethod
    def _validate_scorer(cls, name: str) -> str:
        if name.lower() in SCORERS:
            return name.lower()
        if not name.lower().endswith(".py"):
            raise ValueError(f"expected {', '.join(SCORERS)} or a Python file")
        return name

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if (self.scorer == "rubric") != bool(self.rubric):
            raise ValueError("'scorer: rubric' and the key rubric must be set together")
        if (self.prompt is None) == (self.seed is None):
            raise ValueError("set either prompt (its text) or seed (its file)")
        if not (self.cases or self.train or self.val):
            raise ValueError("a prompt task needs cases, or train, val and test")
        if self.answer_column.casefold() in map(str.casefold, self.input):
            raise ValueError(f"the column {self.answer_column!r} cannot be both input and expected")
        return self
