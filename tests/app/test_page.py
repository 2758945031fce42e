"""The page, in Chromium. Every test also fails on a console error or a request to another host."""

import base64
import re

import pytest
from playwright.sync_api import expect

from support.images import (
    draw_lesion,
    draw_text,
    encode_jpeg,
    generate_scene,
    generate_speckle,
    save_image,
    write_dicom,
)
from support.processes import READ_TOKEN, WRITE_TOKEN, launch_chromium

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, server_url):
    context = browser.new_context(viewport={"width": 1400, "height": 900}, base_url=server_url)
    page = context.new_page()
    page.errors = []
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("request", lambda request: request.url.startswith((server_url, "data:")) or page.errors.append(request.url))
    yield page
    context.close()
    assert page.errors == []


def open_page(page, collection, token=WRITE_TOKEN, query=""):
    page.goto(f"/?c={collection.name}&token={token}{query}")
    expect(page.locator(".card").first).to_be_visible()


def upload_query(page, data):
    page.locator("#file").set_input_files({"name": "query", "mimeType": "application/octet-stream", "buffer": data})


def expect_hits(page, hits):
    expected = ",".join(hit.id for hit in hits)
    ids = "[...document.querySelectorAll('.card')].map((card) => card.dataset.id).join()"
    for _ in range(200):
        if page.evaluate(ids) == expected:
            return
        page.wait_for_timeout(100)
    assert page.evaluate(ids) == expected


def expect_error_responses(page, status):
    """Chromium logs each 4xx reply."""
    assert page.errors
    assert all(str(status) in message for message in page.errors)
    page.errors.clear()


def test_login(page):
    page.goto("/?c=scenes")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not right")
    expect_error_responses(page, 401)
    page.get_by_label("Token").fill(READ_TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator(".card")).to_have_count(30)
    assert "token" not in page.url


def test_upload_paste_and_back(page, shared_collection):
    open_page(page, shared_collection)
    first, second = encode_jpeg(generate_scene(77, "moss")), encode_jpeg(generate_scene(78, "slate"))
    upload_query(page, first)
    expect_hits(page, shared_collection.search(first, 30))
    page.evaluate(
        """(data) => {
          const clipboardData = new DataTransfer();
          clipboardData.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], "pasted"));
          dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
        }""",
        base64.b64encode(second).decode(),
    )
    expect_hits(page, shared_collection.search(second, 30))
    page.go_back()
    page.reload()
    expect_hits(page, shared_collection.search(first, 30))


def test_dicom_is_shown_and_other_files_are_explained(page, shared_collection, tmp_path):
    open_page(page, shared_collection)
    upload_query(page, b"plain text")
    expect(page.get_by_role("alert")).to_contain_text("not an image")
    expect_error_responses(page, 400)
    upload_query(page, write_dicom(tmp_path / "scan", generate_scene(1)[..., 0]).read_bytes())
    expect(page.locator("#query-image")).to_have_js_property("naturalWidth", 200)


def test_region_by_mouse_and_by_keyboard(writable_collection, page):
    (key,) = writable_collection.add(draw_lesion(generate_scene(60, "sand"), 50, 50))
    open_page(page, writable_collection, query=f"&id={key}")
    frame = page.locator("#region-selector").bounding_box()
    page.mouse.move(frame["x"] + 0.15 * frame["width"], frame["y"] + 0.15 * frame["height"])
    page.mouse.down()
    page.mouse.move(frame["x"] + 0.35 * frame["width"], frame["y"] + 0.35 * frame["height"])
    page.mouse.up()
    expect_hits(page, writable_collection.search(key, 30, region=(30, 30, 40, 40)))
    expect(page.locator(".card .box")).to_have_count(30)
    page.locator("#region-selector").press("ArrowRight")
    page.keyboard.press("Enter")
    expect_hits(page, writable_collection.search(key, 30, region=(38, 30, 40, 40)))


def test_feedback(page, shared_collection):
    query = shared_collection.search(generate_scene(0, "sand"))[0].id
    liked, unliked = (hit.id for hit in shared_collection.search(query, 3)[1:])
    open_page(page, shared_collection, READ_TOKEN, f"&id={query}")
    page.locator(f'[data-id="{liked}"]').get_by_label("More like this").click()
    expect_hits(page, shared_collection.search([query, liked], 30))
    page.locator(f'[data-id="{unliked}"]').get_by_label("Fewer like this").click()
    expect_hits(page, shared_collection.search([query, liked], 30, unlike=[unliked]))


def test_facets_text_and_export(page, shared_collection):
    open_page(page, shared_collection)
    page.get_by_role("checkbox", name="moss 40", exact=True).check()
    page.locator("#text").fill("duodenum")
    page.keyboard.press("Enter")
    expect_hits(page, shared_collection.search(text="duodenum", filters=["label=moss"]))
    with page.expect_download() as download:
        page.get_by_text("Export CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 5
    page.locator("#filter").fill("age>500")
    page.keyboard.press("Enter")
    expect(page.locator("#empty")).to_contain_text("No images match")


def test_explanation_marks_shared_words_on_both_images(page, shared_collection):
    query = shared_collection.search(generate_scene(0), 1)[0].id
    open_page(page, shared_collection, query=f"&id={query}")
    page.locator(".card .open").nth(1).press("Enter")
    explanation = shared_collection.explain(query, shared_collection.search(query)[1])
    for figure, side in enumerate(("query", "hit")):
        marks = page.locator("#detail figure").nth(figure).locator("circle")
        expect(marks).to_have_count(sum(len(getattr(word, side)) for word in explanation.words))
    page.keyboard.press("Escape")
    expect(page.locator("#detail")).to_be_hidden()


def test_a_suggestion_is_accepted_in_one_click_and_markup_stays_text(writable_collection, page):
    label = '<img src=x onerror="console.error(1)">'
    writable_collection.relabel(list(writable_collection.records(filters=["label=moss"])), [label])
    (key,) = writable_collection.add(generate_scene(90, "moss"))
    open_page(page, writable_collection, query=f"&id={key}")
    expect(page.locator(".suggestion b")).to_have_text([label])
    page.get_by_role("button", name="Accept").click()
    expect(page.locator("#suggestions")).to_contain_text("Labelled")
    assert writable_collection.get(key).labels == [label]


def test_a_label_typed_in_the_detail_dialog_is_saved(writable_collection, page):
    (key,) = writable_collection.add(generate_scene(90, "moss"))
    open_page(page, writable_collection, query=f"&hit={key}")
    page.get_by_label("Labels, joined by semicolons").fill("polyp; small")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#detail")).to_be_hidden()
    assert writable_collection.get(key).labels == ["polyp", "small"]


def test_two_users_labels_both_hold_and_a_second_label_filter_narrows(writable_collection, page):
    record = next(writable_collection.records(filters=["label=moss"]))
    open_page(page, writable_collection, query=f"&hit={record.id}")
    page.get_by_label("Labels, joined by semicolons").fill("moss; second")
    writable_collection.relabel(record, add_labels="first")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#detail")).to_be_hidden()
    assert writable_collection.get(record).labels == ["moss", "first", "second"]
    page.locator('[data-key="label=moss"]').check()
    expect(page.locator("#status")).to_contain_text("of 40 images")
    page.locator('[data-key="label=second"]').check()
    expect(page.locator("#status")).to_have_text("1 of 1 images")


def test_a_click_on_the_backdrop_closes_the_detail_dialog(page, shared_collection):
    open_page(page, shared_collection)
    page.locator(".card .open").first.click()
    page.locator("#detail-title").click()
    expect(page.locator("#detail")).to_be_visible()
    page.mouse.click(2, 2)
    expect(page.locator("#detail")).to_be_hidden()


def test_the_word_gallery_fits_a_tablet_and_leads_to_a_search(page, shared_collection):
    page.set_viewport_size({"width": 768, "height": 1024})
    open_page(page, shared_collection, query="&view=words")
    assert page.evaluate("document.documentElement.scrollWidth") <= 768
    page.locator(".crops button").first.click()
    expect(page.locator("#title")).to_have_text("Images with a similar region")
    assert page.evaluate("document.documentElement.scrollWidth") <= 768


def test_the_api_docs_load_offline(page, shared_collection):
    open_page(page, shared_collection)
    page.goto("/docs")
    expect(page.locator(".opblock").first).to_be_visible()


def test_a_writer_can_show_the_original(page, writable_collection, tmp_path):
    path = save_image(draw_text(generate_speckle(0), "DOE^JANE 1960", (10, 10), 20), tmp_path / "scan.png")
    (image_id,) = writable_collection.add(path)
    open_page(page, writable_collection, query=f"&hit={image_id}")
    image = page.locator("#detail img")
    page.get_by_role("button", name="Show original").click()
    expect(image).to_have_attribute("src", re.compile(r"original=true$"))
    page.get_by_role("button", name="Hide text").click()
    expect(image).to_have_attribute("src", re.compile(r"picture$"))
    open_page(page, writable_collection, READ_TOKEN, f"&hit={image_id}")
    expect(image).to_be_visible()
    expect(page.get_by_role("button", name="Show original")).to_have_count(0)
