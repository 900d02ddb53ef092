"""One sheet of an Excel or OpenDocument workbook."""

import io
import itertools
import zipfile
from collections.abc import Sequence

import pyarrow as pa
import python_calamine

from mcverify.errors import InputError, unknown
from mcverify.inputs.cells import is_number
from mcverify.inputs.columns import Sheet
from mcverify.inputs.layout import HEAD_ROWS, Row, find_layout
from mcverify.inputs.options import ReadOptions
from mcverify.inputs.sizes import require_cells, require_unpacked_size

Rows = Sequence[Sequence[object]]


def read_workbook(source: str, content: bytes, options: ReadOptions) -> Sheet:
    if zipfile.is_zipfile(io.BytesIO(content)):
        require_unpacked_size(source, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).filelist))
    try:
        workbook = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {name: rows for name in _sheet_names(source, workbook, options) if (rows := _rows(workbook, name))}
    except python_calamine.CalamineError as error:
        raise InputError(f"cannot read {source} as a workbook ({error}): save it again, or as CSV") from None
    name = _sheet_with_data(source, sheets, options)
    source, rows, decimal = f"{source}, sheet {name!r}", sheets[name], options.decimal or "."
    below = enumerate(rows[options.skip :], options.skip + 1)
    as_text = (Row(line, line, [_text(cell, decimal).strip() for cell in row]) for line, row in below)
    layout = find_layout(source, list(itertools.islice((row for row in as_text if row.filled), HEAD_ROWS)), options)
    columns = [_column(cells, decimal) for cells in zip(*rows[layout.lines_above :], strict=True)]
    cells = pa.table(columns, names=[str(position) for position in range(len(columns))])
    notes = layout.notes + tuple(f"sheet {other!r} has no numbers" for other in sheets if other != name)
    return Sheet(source, cells, options, layout.names, line_of=lambda row: layout.lines_above + 1 + row, notes=notes)


def _sheet_names(source: str, workbook: python_calamine.CalamineWorkbook, options: ReadOptions) -> list[str]:
    """The sheet that is asked for, or else all that are visible."""
    if options.sheet is None:
        return [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.visible == python_calamine.SheetVisibleEnum.Visible
            and sheet.typ == python_calamine.SheetTypeEnum.WorkSheet
        ]
    known = {str(number): name for number, name in enumerate(workbook.sheet_names, 1)}
    if isinstance(options.sheet, str):
        known |= {name.casefold(): name for name in workbook.sheet_names}
    name = known.get(str(options.sheet).casefold())
    if name is None:
        raise InputError(f"{source}: {unknown('sheet', options.sheet, workbook.sheet_names)}")
    return [name]


def _rows(workbook: python_calamine.CalamineWorkbook, name: str) -> Rows:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    if not sheet.height:
        return []
    require_cells(f"sheet {name!r}", *(last + 1 for last in sheet.end or (0, 0)))
    return sheet.to_python(skip_empty_area=False, preserve_errors=True)


def _sheet_with_data(source: str, sheets: dict[str, Rows], options: ReadOptions) -> str:
    """A sheet of notes, which has no number in it, is passed over."""
    if not sheets:
        raise InputError(f"{source} has no data")
    names = [name for name, rows in sheets.items() if any(is_number(_text(c, ".")) for row in rows for c in row)]
    if len(names) > 1:
        raise InputError(
            f"{source} has data in the sheets {', '.join(map(repr, names))}: "
            f"choose one, as in {options.spelling('sheet', names[0])}"
        )
    return (names or list(sheets))[0]


def _text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return cell.value if isinstance(cell, python_calamine.CellError) else str(cell)


def _column(cells: Sequence[object], decimal: str) -> pa.Array:
    if all(isinstance(cell, float) and not cell.is_integer() for cell in cells):
        return pa.array(cells, pa.float64())
    return pa.array([_text(cell, decimal) or None for cell in cells], pa.string())
