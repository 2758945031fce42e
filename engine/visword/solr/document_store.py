"""Untyped reads and writes of the documents in one Solr collection."""

from collections.abc import Iterator, Sequence

from more_itertools import sliced

from visword.solr.client import Document, SolrClient
from visword.solr.queries import ALL_IMAGES, build_id_filter

MUST_NOT_EXIST = -1  # as a `_version_`
_MAX_PAGES_PER_CURSOR = 32
_IDS_PER_FETCH = 1024


class DocumentStore:
    """The Solr collection or alias `name`. Throughout, `fields` is a field list and `filters` are filter queries."""

    def __init__(self, client: SolrClient, name: str) -> None:
        self._client = client
        self._name = name

    def select(self, query: str, **parameters: object) -> Document:
        """Return Solr's whole response to `query` with `parameters`."""
        return self._client.select(self._name, query, **parameters)

    def find_documents(
        self, query: str, fields: str, count: int, filters: Sequence[str] = (), **parameters: object
    ) -> list[Document]:
        """Return the best `count` matches of `query`, with further request `parameters`."""
        return self.select(query, fl=fields, rows=count, fq=list(filters), **parameters)["response"]["docs"]

    def count_images(self, filters: Sequence[str] = (), query: str = ALL_IMAGES) -> int:
        """Return the number of documents of `query` that match."""
        return self.select(query, rows=0, fq=list(filters))["response"]["numFound"]

    def fetch_revision(self) -> object:
        """Return a value that changes with every committed write. Solr answers this query from its cache."""
        response = self.select("*:*", rows=1, sort="_version_ desc", fl="_version_")["response"]
        return response["numFound"], response["docs"]

    def fetch_documents(self, ids: Sequence[str], fields: str) -> dict[str, Document]:
        """Return those of the images `ids` that are in the results, by id. `fields` must include `id`."""
        return {
            document["id"]: document
            for chunk in sliced(ids, _IDS_PER_FETCH)
            for document in self.find_documents(build_id_filter(chunk), fields, _IDS_PER_FETCH, [ALL_IMAGES])
        }

    def fetch_latest_documents(self, ids: Sequence[str], fields: str) -> list[Document]:
        """Return those of the documents `ids` that exist, by real-time get, which sees uncommitted writes."""
        parameters = ({"ids": ",".join(chunk), "fl": fields} for chunk in sliced(ids, _IDS_PER_FETCH))
        responses = (self._client.send_query(f"{self._name}/get", form) for form in parameters)
        return [document for response in responses for document in response["response"]["docs"]]

    def scan_images(
        self, fields: str, filters: Sequence[str], page_size: int, query: str = ALL_IMAGES, id_prefix: str = ""
    ) -> Iterator[Document]:
        """Yield every match of `query` whose id starts with `id_prefix`, in id order, `page_size` per request."""
        prefix_filters = [f"{{!prefix f=id cache=false}}{id_prefix}"] if id_prefix else []
        for page in self.scan_pages(query, fields, [*filters, *prefix_filters], page_size, "id asc"):
            if page["numFound"] > _MAX_PAGES_PER_CURSOR * page_size and page["is_first"]:
                # Solr visits every match for each page, so a single cursor would take quadratic time.
                for digit in "0123456789abcdef":
                    yield from self.scan_images(fields, filters, page_size, query, id_prefix + digit)
                return
            yield from page["docs"]

    def scan_pages(
        self, query: str, fields: str, filters: Sequence[str], page_size: int, sort: str
    ) -> Iterator[Document]:
        """Yield the `docs` of `query` in pages of `page_size` in the order `sort`, with `numFound` and `is_first`."""
        cursor = "*"
        while True:
            page = self.select(query, fl=fields, fq=list(filters), rows=page_size, sort=sort, cursorMark=cursor)
            yield page["response"] | {"is_first": cursor == "*"}
            if len(page["response"]["docs"]) < page_size:
                return
            cursor = page["nextCursorMark"]

    def add_documents(self, documents: list[Document], *, keep_existing: bool = False) -> None:
        """Add `documents` without their empty fields. They replace existing ones, unless `keep_existing` is set."""
        filled = [{name: value for name, value in document.items() if value or value == 0} for document in documents]
        parameters = {"_version_": MUST_NOT_EXIST, "failOnVersionConflicts": "false"} if keep_existing else {}
        self._client.send_update(self._name, filled, **parameters)

    def update_documents(self, updates: list[tuple[str, int, Document]]) -> None:
        """Apply `updates` of (id, expected version, fields) as atomic updates. An empty field is deleted.

        Solr keeps a document's other fields only if they are stored.
        """
        commands = [
            {"id": document_id, "_version_": version}
            | {name: {"set": value if value or value == 0 else None} for name, value in fields.items()}
            for document_id, version, fields in updates
        ]
        self._client.send_update(self._name, commands)

    def delete_documents(self, ids: list[str]) -> None:
        """Delete the documents `ids`."""
        self._client.send_update(self._name, {"delete": ids})

    def commit(self) -> None:
        """Make all writes durable and searchable."""
        self._client.send_update(self._name, {"commit": {}})
