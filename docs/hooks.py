"""MkDocs hooks: the course's scripts become pages, and LaTeX becomes MathML.

In a lesson, a string on its own is prose and the rest is code. The code is run as the site is
built, and each block is followed by what it printed and the pictures that it saved.
"""

import ast
import contextlib
import html
import io
import itertools
import re
import tempfile
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
from latex2mathml.converter import convert
from mkdocs.structure.files import File

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
SCRIPTS = [*sorted(EXAMPLES.glob("course/*.py")), EXAMPLES / "pictures.py"]
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_files(files, config):
    matplotlib.use("Agg")
    for script in SCRIPTS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            with plt.rc_context({"savefig.dpi": 150}):
                page = "\n\n".join(lesson(script))
            pictures = {path.name: path.read_bytes() for path in Path().iterdir()}
        plt.close("all")
        for name, content in {f"{script.stem}.md": page, **pictures}.items():
            path = script.relative_to(EXAMPLES).with_name(name).as_posix()
            files.append(File.generated(config, path, content=content))
    return files


def lesson(script):
    """Run a script, and yield its page piece by piece."""
    source = script.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__", "__file__": str(script)}
    for prose, group in itertools.groupby(ast.parse(source).body, is_prose):
        nodes = list(group)
        if prose:
            yield from (node.value.value for node in nodes)
            continue
        code = "\n".join(source.splitlines()[nodes[0].lineno - 1 : nodes[-1].end_lineno])
        yield f"```python\n{code}\n```"
        before = set(Path().iterdir())
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(ast.Module(nodes, []), script, "exec"), namespace)
        if printed.getvalue():
            yield f"```{{.text .output}}\n{printed.getvalue()}```"
        for path in sorted(set(Path().iterdir()) - before):
            yield f"![{path.stem.replace('_', ' ')}]({path.name}){{.figure}}"
    command = f"python {script.relative_to(EXAMPLES.parent).as_posix()}"
    yield f"---\n\nThis page is a script. `{command}` runs it, and saves any pictures."


def is_prose(node):
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def on_page_content(content, **_):
    """Browsers draw MathML themselves, so the site needs no script or font for its formulas."""

    def mathml(match):
        tag, latex = match.groups()
        latex = html.unescape(latex).replace(r"\log ", r"\log\, ")  # or it runs into its argument
        formula = convert(latex, display="block" if tag == "div" else "inline")
        if unknown := re.search(r"\\[A-Za-z]+", formula):
            raise ValueError(f"{unknown[0]} cannot be rendered, in the formula {latex}")
        return f'<{tag} class="formula">{formula}</{tag}>'

    return FORMULA.sub(mathml, content)
