"""Reading workbooks and Parquet files. Their libraries are imported only when such a file is read."""

import datetime
import math
from decimal import Decimal
from pathlib import Path
from typing import Any

from terrarium._util.textfile import MAX_FILE_BYTES, check_file_size
from terrarium.errors import UsageError


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Return the rows of each visible sheet, from its first row, with every cell as text."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    check_file_size(path)
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            sheets = {
                sheet.name: workbook.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
                    False, preserve_errors=True
                )
                for sheet in workbook.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
            }
    except (CalamineError, OSError) as error:
        raise UsageError(f"cannot read {path} as a workbook: {error}") from None
    return {name: [list(map(format_cell, row)) for row in rows] for name, rows in sheets.items()}


def format_cell(value: Any) -> str:
    """Return a cell as a spreadsheet would write it to CSV."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # Spreadsheets show 15 digits, which hides binary rounding.
    return str(getattr(value, "value", value))  # An error cell's value is its text, such as #N/A.


def read_parquet(path: Path) -> list[dict[str, Any]]:
    """Return the rows as JSON values. A missing value is None."""
    import pyarrow
    import pyarrow.parquet

    check_file_size(path)
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            if sum(group.total_byte_size for group in groups) > MAX_FILE_BYTES:
                raise UsageError(f"{path} holds more than the limit of {MAX_FILE_BYTES // 2**20} MB")
            rows = file.read(use_threads=False).to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise UsageError(f"cannot read {path} as Parquet: {' '.join(str(error).split())}") from None
    return [
        {
            name: _to_json_value(value, path, name)
            for name, value in row.items()
            if name != "__index_level_0__"
        }
        for row in rows
    ]


def _to_json_value(value: Any, path: Path, column: str) -> Any:
    if isinstance(value, dict):
        return {key: _to_json_value(item, path, column) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item, path, column) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | Decimal):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise UsageError(f"{path}: the column {column!r} holds binary data, such as images; remove that column")
