"""What the user can choose, under the same names in the terminal and in editors."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError
from pydantic.alias_generators import to_camel

from proofmend.core.errors import SetupError


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=to_camel, validate_by_name=True, allow_inf_nan=False
    )

    model: str | None = None
    python: str | None = None
    pytest_args: tuple[str, ...] = ()
    sandbox: Literal["auto", "bubblewrap", "none"] = "auto"
    full: bool = False
    max_steps: PositiveInt = 25
    max_cost: NonNegativeFloat = 2.0
    test_timeout: PositiveFloat = 60
    regression_budget: PositiveFloat = 120
    max_memory: PositiveInt = 4096

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """Settings from outside data, in which null and the empty string mean "not set"."""
        try:
            return cls.model_validate({key: value for key, value in values.items() if value not in (None, "")})
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            if problem["type"] != "extra_forbidden":
                message = f"The setting {to_camel(name)} cannot be {problem['input']!r}."
                raise SetupError("bad-setting", message, f"{problem['msg']}.") from None
            known = [to_camel(field) for field in cls.model_fields]
            near = get_close_matches(name, known, n=1)
            advice = f"Did you mean {near[0]}?" if near else f"The settings are {', '.join(known)}."
            raise SetupError("bad-setting", f"There is no setting named {name}.", advice) from None
