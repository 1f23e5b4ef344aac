"""Workbooks for tests and benchmarks, written with no library."""

import zipfile


def write_workbook(path, **sheets):
    """Write a minimal .xlsx file."""

    def format_cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f'<c t="{"b" if isinstance(value, bool) else "n"}"><v>{value + 0}</v></c>'

    namespace = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    links = "".join(
        f'<Relationship Id="{name}" Type="{namespace}/worksheet" Target="worksheets/{name}.xml"/>'
        for name in sheets
    )
    root = f'<Relationship Id="book" Type="{namespace}/officeDocument" Target="xl/workbook.xml"/>'
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        file.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{namespace}"><sheets>{listed}</sheets></workbook>'
        )
        file.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        for name, rows in sheets.items():
            data = "".join(f"<row>{''.join(map(format_cell, row))}</row>" for row in rows)
            file.writestr(
                f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>"
            )
    return path
