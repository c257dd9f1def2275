"""Writers of a procedural city in each format, independent of the readers under test."""

import base64
import io
import json
import struct
from pathlib import Path

import DracoPy
import numpy as np
from PIL import Image

from threegan_jax.city import formats
from threegan_jax.city.formats.source import ModelSource
from threegan_jax.city.procedural import encode_obj
from threegan_jax.city.references import InputDirectory

UTM_ORIGIN = np.array([390_000.0, 5_819_000.0, 34.0])


def encode_image(pixels, kind="PNG", **options):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind, **({"compress_level": 1} if kind == "PNG" else options))
    return stream.getvalue()


def decode_image(content):
    return np.asarray(Image.open(io.BytesIO(content)))


def write_files(directory, files):
    """Writes `files` by relative path, and returns the path of the first."""
    for name, content in files.items():
        Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
        Path(directory, name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(directory, next(iter(files)))


def read_files(directory):
    paths = (path for path in Path(directory).rglob("[!.]*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def read_mesh(path, **options):
    source = ModelSource(InputDirectory(path.parent), Path(path.name), formats.detect_format(path), **options)
    return formats.read_mesh(source)


def format_ring(values):
    return " ".join(f"{value:.12f}" for value in np.vstack([values, values[:1]]).ravel())


def make_citygml(city, version=2, uri="atlas.png"):
    """Version 2 is in degrees with its appearance first; version 3 is in UTM with its appearance last."""
    buildings, targets = {}, []
    for face in city.faces:
        x, y, z = face.points.T
        degrees = np.column_stack([35.68 + y / 111_195, 139.76 + x / 111_195 / np.cos(np.radians(35.68)), z])
        key, kind, uvs = (
            face.surface_id,
            "RoofSurface" if face.wall is None else "WallSurface",
            format_ring(face.uvs),
        )
        buildings.setdefault(face.building_id, []).append(
            f'<b:boundedBy><b:{kind} gml:id="{key}"><b:lod2MultiSurface><gml:MultiSurface><gml:surfaceMember>'
            f'<gml:Polygon gml:id="p-{key}"><gml:exterior><gml:LinearRing gml:id="r-{key}"><gml:posList>'
            f"{format_ring(degrees if version == 2 else face.points + UTM_ORIGIN)}</gml:posList>"
            "</gml:LinearRing></gml:exterior></gml:Polygon></gml:surfaceMember></gml:MultiSurface>"
            f"</b:lod2MultiSurface></b:{kind}></b:boundedBy>"
        )
        targets.append(
            f'<a:target uri="#p-{key}"><a:TexCoordList><a:textureCoordinates ring="#r-{key}">{uvs}'
            "</a:textureCoordinates></a:TexCoordList></a:target>"
            if version == 2
            else f"<a:textureParameterization><a:TextureAssociation><a:target>#p-{key}</a:target>"
            f"<a:textureParameterization><a:TexCoordList><a:textureCoordinates>{uvs}</a:textureCoordinates>"
            f"<a:ring>r-{key}</a:ring></a:TexCoordList></a:textureParameterization></a:TextureAssociation>"
            "</a:textureParameterization>"
        )
    members = [
        "<a:appearanceMember><a:Appearance><a:theme>rgbTexture</a:theme><a:surfaceDataMember>"
        f"<a:ParameterizedTexture><a:imageURI>{uri}</a:imageURI>{''.join(targets)}</a:ParameterizedTexture>"
        "</a:surfaceDataMember></a:Appearance></a:appearanceMember>",
        *(
            f'<cityObjectMember><b:Building gml:id="{key}">{"".join(parts)}</b:Building></cityObjectMember>'
            for key, parts in buildings.items()
        ),
    ]
    base = "http://www.opengis.net"
    return (
        f'<?xml version="1.0"?>\n<CityModel xmlns="{base}/citygml/{version}.0" xmlns:gml="{base}/gml" '
        f'xmlns:b="{base}/citygml/building/{version}.0" xmlns:a="{base}/citygml/appearance/{version}.0">'
        f"{''.join(members if version == 2 else members[1:] + members[:1])}</CityModel>"
    )


def make_cityjson(city):
    objects = {}
    for index, face in enumerate(city.faces):
        geometry = {
            "type": "Solid",
            "lod": "2",
            "boundaries": [[]],
            "semantics": {"surfaces": [], "values": [[]]},
            "texture": {"rgb": {"values": [[]]}},
        }
        (geometry,) = objects.setdefault(face.building_id, {"type": "Building", "geometry": [geometry]})[
            "geometry"
        ]
        ring, semantics = list(range(4 * index, 4 * index + 4)), geometry["semantics"]
        geometry["boundaries"][0].append([ring])
        geometry["texture"]["rgb"]["values"][0].append([[0, *ring]])
        semantics["values"][0].append(len(semantics["surfaces"]))
        semantics["surfaces"].append({"type": "RoofSurface" if face.wall is None else "WallSurface"})
    return {
        "type": "CityJSON",
        "version": "2.0",
        "transform": {"scale": [1e-5] * 3, "translate": UTM_ORIGIN.tolist()},
        "CityObjects": objects,
        "vertices": np.rint(np.vstack([face.points for face in city.faces]) * 1e5).astype(int).tolist(),
        "appearance": {
            "textures": [{"type": "PNG", "image": "atlas.png"}],
            "vertices-texture": np.vstack([face.uvs for face in city.faces]).tolist(),
        },
    }


def make_gltf(city, image, *, draco=False):
    """Returns a document and its buffer: the image, then interleaved z-up vertices, then indices."""
    points = np.vstack([face.points for face in city.faces]).astype("<f4")
    uvs = (np.vstack([face.uvs for face in city.faces]) * (1, -1) + (0, 1)).astype("<f4")
    indices = (4 * np.arange(len(city.faces))[:, None] + (0, 1, 2, 0, 2, 3)).astype("<u2").reshape(-1, 3)
    bounds = {"min": points.min(0).tolist(), "max": points.max(0).tolist()}
    accessors = [
        {"componentType": 5126, "count": len(points), "type": "VEC3", **bounds},
        {"componentType": 5126, "count": len(points), "type": "VEC2"},
        {"componentType": 5123, "count": indices.size, "type": "SCALAR"},
    ]
    primitive = {"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "indices": 2, "material": 0}
    if draco:
        parts = [image, DracoPy.encode(points, indices, quantization_bits=22, tex_coord=uvs.astype(float))]
        ids = {item["data"].shape[1]: item["unique_id"] for item in DracoPy.decode(parts[1]).attributes}
        extension = {"bufferView": 1, "attributes": {"POSITION": ids[3], "TEXCOORD_0": ids[2]}}
        primitive["extensions"] = {"KHR_draco_mesh_compression": extension}
    else:
        parts = [image, np.hstack([points, uvs]).tobytes(), indices.tobytes()]
        for accessor, view, offset in zip(accessors, (1, 1, 2), (0, 12, 0), strict=True):
            accessor.update(bufferView=view, byteOffset=offset)
    buffer, views = b"", []
    for part in parts:
        views.append({"buffer": 0, "byteOffset": len(buffer), "byteLength": len(part)})
        buffer += part + bytes(-len(part) % 4)
    if not draco:
        views[1]["byteStride"] = 20
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"children": [1], "rotation": [-(0.5**0.5), 0, 0, 0.5**0.5]}, {"mesh": 0, "name": "city"}],
        "meshes": [{"primitives": [primitive]}],
        "materials": [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}],
        "textures": [{"source": 0}],
        "images": [{"bufferView": 0, "mimeType": "image/png" if image[1:4] == b"PNG" else "image/jpeg"}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": len(buffer)}],
    }
    return document, buffer


def pack_glb(document, buffer):
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    body = (
        struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(buffer), b"BIN\0") + buffer
    )
    return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def unpack_glb(content):
    """Returns the document and the content of each buffer view of a GLB or b3dm file."""
    content = content[content.index(b"glTF") :]
    (length,) = struct.unpack_from("<I", content, 12)
    document, buffer = json.loads(content[20 : 20 + length]), content[28 + length :]
    return document, [buffer[view["byteOffset"] :][: view["byteLength"]] for view in document["bufferViews"]]


def make_tileset(glb):
    """Returns the files of an Earth-centred tileset at 40° N, 75° W with one b3dm tile."""
    table = json.dumps({"BATCH_LENGTH": 0, "RTC_CENTER": [10, 20, 0]}).encode()
    table += b" " * (-(28 + len(table)) % 8)
    tile = struct.pack("<4s6I", b"b3dm", 1, 28 + len(table) + len(glb), len(table), 0, 0, 0) + table + glb
    latitude, longitude = np.radians([40, -75])
    east = np.array([-np.sin(longitude), np.cos(longitude), 0])
    up = np.array(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )
    origin = 6378137 / np.sqrt(1 - 0.00669438 * np.sin(latitude) ** 2) * up * (1, 1, 1 - 0.00669438)
    transform = [*east, 0, *np.cross(up, east), 0, *up, 0, *origin, 1]
    header = {"asset": {"version": "1.0"}, "geometricError": 10}
    root = {"transform": transform, "children": [{"content": {"uri": "tiles/part.json"}}]}
    return {
        "tileset.json": json.dumps(header | {"root": root}),
        "tiles/part.json": json.dumps(header | {"root": {"content": {"uri": "0.b3dm"}}}),
        "tiles/0.b3dm": tile,
    }


def make_model_files(city, name):
    """Returns the files of `city` in one of `FORMAT_NAMES`, the model first."""
    image = encode_image(city.atlas)
    document, buffer = make_gltf(city, image, draco=name == "draco")
    match name:
        case "citygml2" | "citygml3":
            return {"city.gml": make_citygml(city, int(name[-1])), "atlas.png": image}
        case "cityjson":
            return {"city.json": json.dumps(make_cityjson(city)), "atlas.png": image}
        case "obj":
            return encode_obj(city)
        case "glb" | "draco":
            return {"city.glb": pack_glb(document, buffer)}
        case "b3dm":
            return make_tileset(pack_glb(document, buffer))
        case "gltf-bin":
            document["buffers"][0]["uri"] = "city%20data.bin"
            return {"city.gltf": json.dumps(document), "city data.bin": buffer}
        case "gltf-data-uri":
            document["buffers"][0]["uri"] = (
                "data:application/octet-stream;base64," + base64.b64encode(buffer).decode()
            )
            document["images"] = [{"uri": "data:image/png;base64," + base64.b64encode(image).decode()}]
            return {"city.gltf": json.dumps(document)}


def read_atlas(directory):
    """Returns the pixels of the one image of the model in `directory`, wherever it is stored."""
    files = read_files(directory)
    if "city data.bin" in files:
        return decode_image(files["city data.bin"])
    if "city.gltf" in files:
        return decode_image(
            base64.b64decode(json.loads(files["city.gltf"])["images"][0]["uri"].split(",")[1])
        )
    if container := files.get("city.glb") or files.get("tiles/0.b3dm"):
        return decode_image(unpack_glb(container)[1][0])
    return decode_image(next(content for name, content in files.items() if "atlas" in name))


FORMAT_NAMES = (
    "citygml2",
    "citygml3",
    "cityjson",
    "obj",
    "glb",
    "draco",
    "b3dm",
    "gltf-bin",
    "gltf-data-uri",
)
