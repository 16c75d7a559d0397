"""Makes a tiny image from this machine's static busybox, as `docker save` would lay it out."""

import hashlib
import io
import json
import platform
import shutil
import subprocess
import tarfile

IMAGE = "localhost/rota-test-busybox:1"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def write_busybox_image(path):
    """Write the image. Its command sleeps, so that it serves as a pod's sandbox too."""
    layer = _busybox_layer()
    config = {
        "architecture": ARCHITECTURES[platform.machine()],
        "os": "linux",
        "config": {"Cmd": ["/bin/sleep", "1000000"], "Env": ["PATH=/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    files = {"config.json": json.dumps(config), "manifest.json": json.dumps(manifest)}
    with tarfile.open(path, "w") as archive:
        for name, data in {"layer.tar": layer, **{k: v.encode() for k, v in files.items()}}.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return path


def _busybox_layer():
    busybox = shutil.which("busybox")
    applets = set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", dereference=True) as layer:
        for name, mode in (("bin", 0o755), ("tmp", 0o1777)):
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, mode
            layer.addfile(folder)
        layer.add(busybox, "bin/busybox")
        for applet in sorted(applets):
            link = tarfile.TarInfo(f"bin/{applet}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            layer.addfile(link)
    return data.getvalue()
