"""Each format's geometry, containers and invalid files."""

import dataclasses
import json
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from city_tools import (
    FORMAT_NAMES,
    decode_image,
    encode_image,
    make_citygml,
    make_cityjson,
    make_gltf,
    make_model_files,
    pack_glb,
    read_atlas,
    read_files,
    read_mesh,
    unpack_glb,
    write_files,
)

from threegan_jax import InputError, inpaint
from threegan_jax.city import formats, mesh
from threegan_jax.city.coordinates import UP_ROTATIONS, detect_up_axis
from threegan_jax.city.mesh import Role, compute_area_vectors
from threegan_jax.city.walls import find_walls


def sample_face(atlas, face):
    """Returns the upright image of a rectangular face, by OpenCV's affine warp."""
    height, width = face.wall.mask.shape
    texels = (face.uvs[:3] * (1, -1) + (0, 1)) * atlas.shape[1::-1] - 0.5
    corners = np.array([[0, height], [width, height], [width, 0]]) - 0.5
    matrix = cv2.getAffineTransform(np.float32(texels), np.float32(corners))
    return cv2.warpAffine(atlas, matrix, (width, height), flags=cv2.INTER_LANCZOS4)


def compute_psnr(image, reference, mask):
    return 10 * np.log10(255**2 / (np.mean((image[mask].astype(float) - reference[mask]) ** 2) + 1e-9))


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_every_format_gives_the_same_upright_walls_and_changes_only_masked_texels(
    city, run_city, fills, name
):
    model = write_files("in", make_model_files(city, name))
    records, _ = run_city(f"{model} -o out --steps steps")
    assert sorted(record["status"] for record in records) == ["filled"] * 3 + ["unchanged"]
    images = [decode_image(Path(record["photo"]).read_bytes()) for record in records]
    atlas = read_atlas("out")
    for face in city.faces[:4]:
        wall, everywhere = face.wall, np.ones_like(face.wall.mask)
        resized = [cv2.resize(image[..., :3], wall.mask.shape[::-1]) for image in images]
        assert max(compute_psnr(image, wall.photo, everywhere) for image in resized) > 27
        change = np.abs(sample_face(atlas, face).astype(int) - sample_face(city.atlas, face)).max(-1)
        assert not change[cv2.dilate(wall.mask.view(np.uint8), np.ones((19, 19))) == 0].any()
        assert (change[wall.mask] > 50).sum() >= 0.6 * wall.mask.sum()
    before, after = read_files("in"), read_files("out")
    assert before.keys() == after.keys()
    assert all(
        after[path] == before[path] for path in before if path.endswith((".gml", ".json", ".obj", ".mtl"))
    )


@pytest.mark.parametrize("name", ["glb", "draco", "b3dm"])
def test_embedded_image_replacement_keeps_all_other_data(city, run_city, fills, name):
    files = make_model_files(city, name)
    write_files("in", files)
    run_city()
    path = list(files)[-1]
    content = Path("out", path).read_bytes()
    (before, old_views), (after, new_views) = unpack_glb(files[path]), unpack_glb(content)
    assert new_views[0] != old_views[0] and new_views[1:] == old_views[1:]
    assert all(view["byteOffset"] % 4 == 0 for view in after["bufferViews"])
    for document in (before, after):
        del document["buffers"], document["bufferViews"]
    assert after == before
    assert struct.unpack_from("<I", content, 8)[0] == len(content)
    assert len(content) % (8 if name == "b3dm" else 4) == 0


def test_fill_through_charts_is_within_1_db_of_the_upright_fill(city, run_city, prior_snapshot):
    write_files("in", make_model_files(city, "obj"))
    records, _ = run_city("in -o out --steps steps")
    masks = [cv2.dilate(face.wall.mask.view(np.uint8), np.ones((7, 7))) > 0 for face in city.faces[:3]]
    names = {record["surface"]: record["wall"] for record in records}
    pairs = list(zip(city.faces, masks, strict=False))
    write_files("masks", {names[face.surface_id]: encode_image(mask) for face, mask in pairs})
    run_city("in -o out --mask masks")
    for face, mask in pairs:
        upright = inpaint(face.wall.photo, mask, model=prior_snapshot, wall=True).image
        actual = compute_psnr(sample_face(read_atlas("out"), face), face.wall.truth, mask)
        assert actual > compute_psnr(upright, face.wall.truth, mask) - 1


def test_citygml_reads_holes_xlinks_projection_matrices_and_undeclared_prefixes(tmp_path):
    text = """<CityModel xmlns:gml="g" xmlns:xlink="x"><cityObjectMember><Building gml:id="b"><uro:note/>
      <lod2Solid><gml:Polygon gml:id="p">
        <gml:exterior><gml:LinearRing><gml:posList>0 0 0 9 0 0 9 0 6 0 0 6 0 0 0</gml:posList>
        </gml:LinearRing></gml:exterior>
        <gml:interior><gml:LinearRing><gml:pos>1 0 1</gml:pos><gml:pos>1 0 3</gml:pos>
        <gml:pos>3 0 3</gml:pos><gml:pos>3 0 1</gml:pos><gml:pos>1 0 1</gml:pos></gml:LinearRing>
      </gml:interior></gml:Polygon></lod2Solid>
      <WallSurface gml:id="w"><gml:surfaceMember xlink:href="#p"/></WallSurface>
      <Appearance><ParameterizedTexture><imageURI>a.png</imageURI><target uri="#p"><TexCoordGen>
        <worldToTexture>0.2 0 0 0  0 0 0.2 0  0 0 0 2</worldToTexture>
      </TexCoordGen></target></ParameterizedTexture></Appearance></Building></cityObjectMember></CityModel>"""
    result = read_mesh(write_files(tmp_path, {"a.gml": text, "a.png": b""}))
    np.testing.assert_allclose(compute_area_vectors(result.positions).sum(0), (0, -50, 0))
    np.testing.assert_allclose(result.uvs, result.positions[..., ::2] * (0.1, -0.1) + (0, 1))
    assert [(surface.building_id, surface.surface_id) for surface in result.surfaces] == [("b", "w")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_citygml_accepts_byte_order_marks(city, tmp_path, encoding):
    assert (
        len(read_mesh(write_files(tmp_path, {"a.xml": make_citygml(city).encode(encoding)})).positions) == 10
    )


@pytest.mark.parametrize(("theme", "wall_count"), [(None, 0), ("solar", 4)])
def test_analysis_theme_is_cleaned_only_on_request(city, tmp_path, theme, wall_count):
    path = write_files(tmp_path, {"a.gml": make_citygml(city).replace("rgbTexture", "solar")})
    assert len(find_walls(read_mesh(path, theme=theme))) == wall_count


def test_cityjson_sequence_excludes_null_textures_and_vegetation(city, tmp_path):
    feature = make_cityjson(city)
    header = {"type": "CityJSON", "transform": feature.pop("transform"), "CityObjects": {}, "vertices": []}
    building = feature["CityObjects"]["building0"]
    building["geometry"][0]["texture"]["rgb"]["values"][0][0] = [[None]]
    feature["CityObjects"]["hedge"] = building | {"type": "SolitaryVegetationObject"}
    result = read_mesh(
        write_files(tmp_path, {"a.city.jsonl": f"{json.dumps(header)}\n{json.dumps(feature)}\n"})
    )
    assert [wall.building_id for wall in find_walls(result)] == ["building0"] * 3
    assert {surface.role for surface in result.surfaces if surface.building_id == "hedge"} == {Role.EXCLUDED}


def test_obj_reads_negative_indices_map_options_and_windows_paths(tmp_path):
    files = {
        "a.obj": "\ufeffmtllib my lib.mtl\r\nv 0 0 0 1 1 1\r\nv\t4 0 0\r\nv 4 0 \\\r\n3\r\n"
        "vt 0 0\r\nvt 1 0 0\r\nvt 1 1\r\nusemtl m 1\r\nf -3/-3/1 -2/-2/1 -1/-1/1 # comment\r\n",
        "my lib.mtl": "newmtl m 1\r\n  map_Kd -clamp on -s 0.5 0.5 1 -o 0.25 0 TEX\\1 a.JPG\r\n",
        "tex/1 a.jpg": b"",
    }
    result = read_mesh(write_files(tmp_path, files), up="z", unit=2)
    assert result.surfaces[0].texture.path == Path("tex/1 a.jpg")
    np.testing.assert_allclose(result.positions, [[[0, 0, 0], [8, 0, 0], [8, 0, 6]]])
    np.testing.assert_allclose(result.uvs, [[[0.25, 1], [0.75, 1], [0.75, 0.5]]])


def test_detect_up_axis_finds_both_axes_and_rejects_a_single_plane(city):
    triangles = np.vstack([face.points[[[0, 1, 2], [0, 2, 3]]] for face in city.faces])
    for axis in "yz":
        assert detect_up_axis(triangles @ UP_ROTATIONS[axis], np.ones(10, bool)) == axis
    with pytest.raises(InputError, match="--up"):
        detect_up_axis(triangles[-2:], np.ones(2, bool))


def test_gltf_applies_texture_transform_strips_and_mirroring(city, tmp_path):
    document, buffer = make_gltf(dataclasses.replace(city, faces=city.faces[:1]), b"image")
    plain = read_mesh(write_files(tmp_path, {"plain.glb": pack_glb(document, buffer)}))
    transform = {"offset": [0.1, 0.2], "scale": [2, 3], "rotation": np.pi / 2}
    document["materials"] = [
        {"emissiveTexture": {"index": 0, "extensions": {"KHR_texture_transform": transform}}}
    ]
    document["meshes"][0]["primitives"][0]["mode"], document["accessors"][2]["count"] = 5, 4
    document["nodes"][1]["scale"] = [1, 1, -1]
    buffer = buffer[:-12] + np.array([1, 2, 0, 3, 0, 0], "<u2").tobytes()
    result = read_mesh(write_files(tmp_path, {"a.glb": pack_glb(document, buffer)}))
    expected = plain.uvs[..., ::-1] * (3, -2) + (0.1, 0.2)
    np.testing.assert_allclose(np.sort(result.uvs.reshape(-1, 2), 0), np.sort(expected.reshape(-1, 2), 0))
    np.testing.assert_allclose(*(compute_area_vectors(item.positions) for item in (result, plain)), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("citygml2", lambda text: text[:-300], "not well-formed"),
        ("citygml2", lambda text: text.replace("\n", '<!DOCTYPE a [<!ENTITY e "x">]>'), "DOCTYPE"),
        ("cityjson", lambda text: text[:-300], "not valid CityJSON"),
        ("obj", lambda text: text + b"f 1/1 2/2 99/3\n", "not valid OBJ"),
        ("glb", lambda content: content[:-300], "truncated"),
    ],
)
def test_invalid_model_is_copied_and_named_while_others_are_cleaned(
    city, run_city, fills, name, corrupt, message
):
    files = make_model_files(city, name)
    model = next(iter(files))
    write_files("in/bad", files | {model: corrupt(files[model])})
    write_files("in/good", make_model_files(city, "glb"))
    records, messages = run_city(status=2)
    assert f"cannot read bad/{model}" in messages and message in messages
    assert read_files("out/bad") == read_files("in/bad") and len(records) == 4


def test_read_mesh_rejects_models_over_the_limits(city, tmp_path, monkeypatch):
    path = write_files(tmp_path, make_model_files(city, "glb"))
    monkeypatch.setattr(mesh, "MAX_TRIANGLES", 9)
    with pytest.raises(InputError, match="over 9 triangles"):
        read_mesh(path)
    monkeypatch.setitem(formats.MAX_FILE_GIB, "glTF", 0)
    with pytest.raises(InputError, match="limit of 0 GiB"):
        read_mesh(path)


def test_unsupported_encodings_are_reported_and_copied(city, run_city, fills):
    document, buffer = make_gltf(city, encode_image(city.atlas))
    document["bufferViews"][1]["extensions"] = {"EXT_meshopt_compression": {}}
    ktx = pack_glb(*make_gltf(city, b"\xabKTX 20\xbb\r\n\x1a\n"))
    write_files("in", {"meshopt.glb": pack_glb(document, buffer), "ktx.glb": ktx, "a.cmpt": b"cmpt"})
    records, messages = run_city()
    assert "meshopt compression is not supported" in messages and "composite tiles" in messages
    assert [record["notes"] for record in records] == [["KTX textures are not supported"]] * 4
    assert read_files("out") == read_files("in")
