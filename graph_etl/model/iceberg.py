"""The settings of an `iceberg` source."""

from typing import Self

from pydantic import model_validator

from graph_etl.model.parts import Name, Part


class Iceberg(Part):
    """An Iceberg table."""

    catalog: Name | None = None
    """The name of a catalog in .pyiceberg.yaml, or in the variables PYICEBERG_CATALOG__NAME__..."""
    table: Name
    """namespace.table. Without `catalog`, the path or URL of a .metadata.json file, or of a table's folder."""

    main_key = "table"

    @model_validator(mode="after")
    def _names(self) -> Self:
        if self.catalog and "://" in self.catalog:
            raise ValueError("`catalog` is a name, such as lake. Put its URL in PYICEBERG_CATALOG__LAKE__URI.")
        if self.catalog and ("." not in self.table or "://" in self.table):
            raise ValueError("with `catalog`, `table` is namespace.table.")
        return self
