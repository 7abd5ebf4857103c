"""Ollama's store and the Hugging Face cache, as those programs lay them out."""

import hashlib
import json


def write_ollama(store, name, **layers):
    """`name` is the path under the host. A keyword is a kind of layer: its contents, or those by name."""
    listed = []
    (store / "blobs").mkdir(parents=True, exist_ok=True)
    for kind, contents in layers.items():
        if not isinstance(contents, dict):
            contents = dict(enumerate(contents if isinstance(contents, list) else [contents]))
        for key, content in contents.items():
            listed.append({"mediaType": f"application/vnd.ollama.image.{kind}", "digest": _stored(store, content)})
            if isinstance(key, str):
                listed[-1]["name"] = key
    manifest = store / "manifests" / "registry.ollama.ai" / name
    manifest.parent.mkdir(parents=True, exist_ok=True)
    manifest.write_text(json.dumps({"schemaVersion": 2, "layers": listed}))
    return manifest


def write_ollama_v2(store, name, content, host="ollama.com"):
    """A name as newer Ollama keeps it: a link to the blob that holds its manifest or its list."""
    link = store / "manifests-v2" / host / name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(f"../../../../blobs/{_stored(store, content).replace(':', '-')}")
    return link


def ollama_manifest(store, **layers):
    """The bytes of a manifest that has no name yet, and whose layers are in the store."""
    path = write_ollama(store, "library/unnamed/latest", **layers)
    content = path.read_bytes()
    path.unlink()
    return content


def ollama_list(store, **manifests):
    """The bytes of a list of these manifests, by runner."""
    listed = [{"digest": _stored(store, content), "runner": runner} for runner, content in manifests.items()]
    return json.dumps({"mediaType": "application/vnd.ollama.manifest.list.v2+json", "manifests": listed}).encode()


def _stored(store, content):
    digest = hashlib.sha256(content).hexdigest()
    (store / "blobs" / f"sha256-{digest}").write_bytes(content)
    return f"sha256:{digest}"


def write_cached(cache, repository, files, revision="a" * 40, shared=()):
    """The files named in `shared` go to the blobs that all repositories share."""
    top = cache / f"models--{repository.replace('/', '--')}"
    (top / "blobs").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        blob, link = top / "blobs" / hashlib.sha256(content).hexdigest(), top / "snapshots" / revision / name
        if name in shared:
            (cache / "blobs" / blob.name[:2]).mkdir(parents=True, exist_ok=True)
            blob.symlink_to(cache / "blobs" / blob.name[:2] / blob.name)
        blob.write_bytes(content)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(blob)
    return top
