"""The base models and field types that all views share."""

from typing import Annotated, Generic, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from runfold.names import TEXT_LENGTH

Item = TypeVar("Item")

Excerpt = Annotated[str, AfterValidator(lambda text: text[:TEXT_LENGTH])]
"""A producer's text that is stored whole, since rules compare it, and is cut to be shown."""


class View(BaseModel):
    model_config = ConfigDict(populate_by_name=True, serialize_by_alias=True, defer_build=True)


class Name(View):
    """A job or a dataset."""

    namespace: str
    name: str


class ColumnName(Name):
    """A column of a dataset."""

    column: str


class Node(Name):
    type: Literal["dataset", "job"]

    @property
    def key(self) -> tuple[str, str, str]:
        return self.type, self.namespace, self.name


class Page(View, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The `cursor` for the next page; null on the last.")
    incomplete: str | None = Field(
        None,
        description="Why the list may lack something. It is there only while the archive's database is away.",
        exclude_if=lambda reason: reason is None,
    )
