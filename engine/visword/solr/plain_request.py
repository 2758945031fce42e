"""A search as a request that any Solr client can send."""

import shlex
from collections.abc import Sequence
from typing import TypedDict

from more_itertools import always_iterable

from visword.solr.client import SolrClient
from visword.solr.security import DEFAULT_USER


class SolrRequest(TypedDict):
    """The URL and the form parameters of a POST request."""

    url: str
    params: dict[str, str | int | list[str]]


def build_plain_request(client: SolrClient, name: str, query: str, filters: Sequence[str], count: int) -> SolrRequest:
    """Return the request for `count` matches of `query` and `filters` in the collection `name` behind `client`."""
    return {
        "url": f"{client.url}/{name}/select",
        "params": {"q": query, "fq": list(filters), "rows": count, "expandMacros": "false"},
    }


def format_curl_command(request: SolrRequest) -> str:
    """Return a shell command that sends `request`, with the login taken from the environment."""
    arguments = [request["url"]]
    for name, values in request["params"].items():
        for value in always_iterable(values):
            arguments += ["--data-urlencode", f"{name}={value}"]
    return f'curl -u "${{VISWORD_SOLR_USER:-{DEFAULT_USER}}}:$VISWORD_SOLR_PASSWORD" {shlex.join(arguments)}'
