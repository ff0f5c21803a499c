import shutil

import pytest

import tensorferry
from tests.support.cases import case, noise
from tests.support.command import MODELS, command
from tests.support.tflite import lite_graph

HOSTILE = "</title></svg><script>window.ran = true</script>"


@pytest.fixture
def report(tmp_path):
    """Of five ops with hostile names, the third of which is wrong."""

    def chain(graph, x):
        for kind in "EXP", "TANH", "SIN", "LOGISTIC", "LOG":
            x = graph.op(kind, x)
            graph.subgraph.tensors[-1].name = f"{kind}{HOSTILE}"
        return x

    source = lite_graph(chain, case(noise(64))).data
    wrong = tensorferry.convert(source, to="tosa", verify=False).data.replace(b'"tosa.sin"', b'"tosa.cos"')
    tensorferry.verify(source, wrong, report=tmp_path / "report.html")
    return tmp_path / "report.html"


def test_the_page_stands_alone_and_names_stay_text(report):
    text = report.read_text()
    assert "<script>window" not in text and "&lt;script&gt;window" in text
    assert "http" not in text and "src=" not in text


def test_a_check_that_passes_or_cannot_run_has_a_page_too(tmp_path):
    page, out = tmp_path / "report.html", tmp_path / "out.mlir"
    command("convert", MODELS / "digits_int8.tflite", "-o", out, "--report", page)
    assert "Passed" in page.read_text() and "<svg" in page.read_text()
    out.write_text(out.read_text().replace('"tosa.conv2d"', '"other.conv2d"'))
    command("verify", MODELS / "digits_int8.tflite", out, "--report", page, code=4)
    assert "Not run" in page.read_text()


def test_a_report_that_cannot_be_written_is_refused_first(tmp_path):
    command("convert", MODELS / "digits.pb", "-o", tmp_path / "out.mlir", "--report", tmp_path / "no/a.html", code=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("as_list", [False, True])
def test_a_report_does_not_overwrite_the_data(as_list, tmp_path):
    data = shutil.copy(MODELS / "digits.npz", tmp_path)
    with pytest.raises(tensorferry.BadInput, match="overwrite the input"):
        tensorferry.convert(MODELS / "digits_int8.tflite", to="tosa", data=[data] if as_list else data, report=data)


@pytest.mark.browser
def test_the_page_in_a_browser(report):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(report.as_uri())
        assert page.locator("p.bad").inner_text().startswith("Failed")
        assert page.locator("svg circle").count() == 5 and page.locator("svg").bounding_box()["height"] > 200
        assert page.locator('circle[fill="var(--bad)"]').text_content().startswith(f"SIN 'SIN{HOSTILE}'")

        ops = page.locator("table").last
        kinds, by_error = ops.locator("td:nth-child(2)"), ops.get_by_text("own error")
        assert kinds.all_inner_texts() == ["EXP", "TANH", "SIN", "LOGISTIC", "LOG"]
        by_error.click()
        assert kinds.last.inner_text() == "SIN"
        by_error.click()
        assert kinds.first.inner_text() == "SIN"
        assert not errors and not page.evaluate("window.ran")
