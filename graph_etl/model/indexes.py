"""The indexes and the uniqueness constraints that a mapping asks for."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import model_validator
from pydantic.json_schema import SkipJsonSchema

from graph_etl.model.parts import GraphName, Name, Names, Part, listed, shorthand

INDEX_TYPES = ("range", "text", "point", "fulltext", "vector")


class Index(Part):
    """An index, under the key of its type."""

    range: Names = ()
    """Properties to find by value or by order. Several make one composite index."""
    text: Name | None = None
    """A property to search with CONTAINS and ENDS WITH."""
    point: Name | None = None
    """A property to search by distance or within a box."""
    fulltext: Names = ()
    """Properties to search for words."""
    vector: Name | None = None
    """A property to search for the nearest vectors. Its column has `type: vector`."""
    similarity: Literal["cosine", "euclidean"] = "cosine"
    """How a vector index measures nearness."""
    name: GraphName | None = None
    """The index's name, which searches refer to. The default is Neo4j's choice."""
    key: ClassVar[str] = "indexes"  # The mapping's key that lists these.
    dimensions: SkipJsonSchema[int] = 0  # A loaded model has a vector's length filled in, from its column.

    @property
    def type(self) -> str:
        """One of `INDEX_TYPES`."""
        return self.given(*INDEX_TYPES)[0]

    @property
    def properties(self) -> tuple[str, ...]:
        """The properties that are indexed."""
        return tuple(listed(getattr(self, self.type)))

    @property
    def config(self) -> dict[str, str | int]:
        """The settings as Neo4j lists them."""
        settings: dict[str, str | int] = {
            "vector.dimensions": self.dimensions,
            "vector.similarity_function": self.similarity.upper(),
        }
        return settings if self.vector else {}

    @model_validator(mode="after")
    def _has_one_type(self) -> Self:
        if len(self.given(*INDEX_TYPES)) != 1:
            raise ValueError(f"give a property, or exactly one of: {', '.join(INDEX_TYPES)}.")
        if self.given("similarity") and not self.vector:
            raise ValueError("`similarity` needs `vector`.")
        if self.given("dimensions"):
            raise ValueError("`dimensions` belongs to the column, as in {type: vector, dimensions: 768}.")
        _check_distinct(self.properties)
        return self


class Unique(Part):
    """Properties whose values no two nodes share."""

    properties: Names
    """One property, or several whose combination is unique."""
    name: GraphName | None = None
    """The constraint's name. The default is Neo4j's choice."""
    key: ClassVar[str] = "unique"

    @property
    def type(self) -> str:
        """What Neo4j calls this kind of constraint."""
        return "unique"

    @property
    def config(self) -> dict[str, str | int]:
        """A constraint has no settings."""
        return {}

    @model_validator(mode="after")
    def _has_properties(self) -> Self:
        _check_distinct(self.properties)
        return self


def _check_distinct(properties: tuple[str, ...]) -> None:
    if not properties or len(set(properties)) < len(properties):
        raise ValueError("give at least one property, and each only once.")


def _under(key: str, part: type[Part]) -> Any:
    """Let a property or a list of them stand for a whole part."""
    return shorthand(lambda given: given if isinstance(given, dict) else {key: given}, str | list[str] | part)


Indexes = Annotated[tuple[Annotated[Index, _under("range", Index)], ...], shorthand(listed, Any)]
Uniques = Annotated[tuple[Annotated[Unique, _under("properties", Unique)], ...], shorthand(listed, Any)]
