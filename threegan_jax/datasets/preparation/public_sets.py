"""The public sets: how to recognise each one's files, how to split it, where to get it, and its terms."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from threegan_jax.datasets.preparation import label_readers
from threegan_jax.datasets.samples import LABELMEFACADE, get_split

FACADE_SIDE, STREET_SIDE, MODEL_LABELLED_SIDE = 448, 384, 304  # the largest short sides that are stored
CAMVID_TEST_VIDEO = "Seq05VD"
# Model-labelled: the Urban100 images that show the outside of a building.
URBAN100_EXTERIORS = (
    "001|003|005|010|012|013|014|015|016|017|018|019|020|022|023|025|026|027|029|030|031|033|034|035|036|038|"
    "039|045|046|047|048|050|052|053|054|055|059|060|061|063|064|066|067|068|070|074|075|077|085|086|087|088|"
    "089|092|094|096|097|099"
)


@dataclass(frozen=True)
class PublicSet:
    terms: str
    photo_pattern: re.Pattern[str]  # matches the end of a photo's path; its group "name" is unique in the set
    label_template: str | None = None  # replaces that match in the path of the photo's labels
    read_codes: Callable[[Path, label_readers.Shape], np.ndarray] | None = None
    url: str | None = None
    sha256: str | None = None
    get_split: Callable[[str], str] = get_split  # from the photo's name
    max_side: int = STREET_SIDE
    is_model_labelled: bool = False  # whether photos with no label file are model-labelled, not skipped
    has_unmarked_trees: bool = False
    photo_shapes: tuple[label_readers.Shape, ...] = ()  # if set, photos of other shapes are skipped


def _make_github_url(repository: str, commit: str) -> str:
    return f"https://github.com/{repository}/archive/{commit}.zip"


def _make_unlabelled_set(
    terms: str, pattern: str, repository: str, commit: str, photo_shapes: tuple[label_readers.Shape, ...] = ()
) -> PublicSet:
    """These sets do not identify their buildings, so no split would separate them: all is for training."""
    return PublicSet(
        terms,
        re.compile(pattern, re.IGNORECASE),
        url=_make_github_url(repository, commit),
        get_split=lambda name: "train",
        is_model_labelled=True,
        photo_shapes=photo_shapes,
    )


PUBLIC_SETS = {
    "cmp": PublicSet(
        "CMP Facade Database, Tyleček and Šára 2013: CC BY-SA",
        re.compile(r"/(?P<name>cmp_[bx]\d+)\.jpg$"),
        r"/\g<name>.png",
        partial(label_readers.read_facade_labels, "cmp"),
        "https://cmp.felk.cvut.cz/~tylecr1/facade/CMP_facade_DB_base.zip",
        "5cff59b2156dad44e00777ee43960357b44c1522bd2f8701e52bc6026305a29a",
        max_side=FACADE_SIDE,
        has_unmarked_trees=True,
    ),
    "ecp": PublicSet(
        "ECP façades, Teboul et al., École Centrale Paris: research use",
        re.compile(r"/images/(?P<name>monge_\w+)\.jpg$"),
        r"/masks/\g<name>_mask.png",
        partial(label_readers.read_facade_labels, "ecp"),
        max_side=FACADE_SIDE,
        has_unmarked_trees=True,
    ),
    "etrims": PublicSet(
        "eTRIMS Image Database, Korč and Förstner 2009: research use",
        re.compile(r"/images/08_etrims-ds/(?P<name>[^/]+)\.jpg$"),
        r"/annotations/08_etrims-ds/\g<name>.png",
        label_readers.read_etrims_labels,
        "https://www.ipb.uni-bonn.de/projects/etrims_db/downloads/etrims-db_v1.zip",
        "cc69aa500375e2add7f19c3490be4bf8838eef25f201b4e673c63837e0785ddf",
        max_side=FACADE_SIDE,
    ),
    LABELMEFACADE: PublicSet(
        "LabelMeFacade, Fröhlich, Rodner and Denzler 2010, from LabelMe: non-commercial research",
        re.compile(r"/(labelmefacade[^/]*)/images/(?P<name>[^/]+)\.jpg$", re.IGNORECASE),
        r"/\1/labels/\g<name>.png",
        label_readers.read_etrims_labels,
        _make_github_url("cvjena/labelmefacade", "a0dbc27"),
    ),
    "tmbud": PublicSet(
        "TMBuD, Orhei et al. 2021: citation requested",
        re.compile(r"/images/(?P<name>\d{5})\.png$"),
        r"/gt_label/\g<name>.png",
        label_readers.read_tmbud_labels,
        _make_github_url("CipiOrhei/TMBuD", "19336d994579fcbae95c6de6df6c6e6d3d362d7b"),
        get_split=lambda name: get_split(name[:3]),  # the building
        is_model_labelled=True,
    ),
    "swiss": PublicSet(
        "building-facade-segmentation-instance, Roboflow Universe: CC BY 4.0",
        re.compile(r"/images/(?P<name>[^/]+_scaled_\d+_png_jpg\.rf\.\w+)\.jpg$"),
        r"/labels/\g<name>.txt",
        label_readers.read_swiss_labels,
        _make_github_url("syX113/hslu-cv-facades", "16299a2822f7ed1964dfbacffaf4bc2a190ff17f"),
        get_split=lambda name: get_split(name.partition("_scaled")[0]),  # the photo that was cropped
    ),
    "camvid": PublicSet(
        "CamVid, Brostow et al. 2009: non-commercial research",
        re.compile(r"/CamVid_RGB/(?P<name>\w+)\.png$"),
        r"/CamVid_Label/\g<name>_L.png",
        label_readers.read_camvid_labels,
        _make_github_url("lih627/CamVid", "79ae0071a75d90331a62b5a2aaf6d53cc69fd9f6"),
        get_split=lambda name: "test" if name.startswith(CAMVID_TEST_VIDEO) else "train",
    ),
    "kitti": PublicSet(
        "KITTI semantics, Abu Alhaija et al. 2018: CC BY-NC-SA 3.0",
        re.compile(r"/training/image_2/(?P<name>\d{6}_10)\.png$"),
        r"/training/semantic/\g<name>.png",
        label_readers.read_kitti_labels,
        _make_github_url("tomasmajercik/segmentation-kitti", "bfafc9a84d43fc0c2018aef622261dea0b8c7626"),
    ),
    "styles": _make_unlabelled_set(
        "architectural styles, Xu et al. 2014, from Wikimedia Commons: research use",
        r"/processed_arcDataset/(?P<name>(?!Ancient Egyptian|Achaemenid|Novelty)[^/]+/[^/]+)\.jpg$",
        "Ismayil-Mammadov/Exploring-Architectural-Styles-with-GANs",
        "a436e41e8edd47de29ce5384c5c7d774bf8eab60",
    ),
    "monumai": _make_unlabelled_set(
        "MonuMAI, Lamas et al. 2021: CC BY 4.0",
        r"/MonuMAI_dataset/(?P<name>[^/]+/[^/]+)\.jpg$",
        "ari-dasci/OD-MonuMAI",
        "dfe8ef1b80eb04ab494d26976c68e42210055103",
    ),
    "shopfronts": _make_unlabelled_set(
        "St Petersburg shop fronts, Urban Research Lab: CC0",
        r"/FacadeDatasetConverted/images/(?P<name>\w+/\w+)\.jpg$",
        "Urban-Research-Lab/building-facades-advertising-dataset",
        "9782a3e7b6fc5bf830e4f46ef3cdfd0e5ad426b2",
        photo_shapes=((720, 1280), (2160, 3840)),
    ),
    "mit": _make_unlabelled_set(
        "MIT scenes, Oliva and Torralba 2001: research use",
        r"/MIT_split/\w+/(?:inside_city|street|tallbuilding)/(?P<name>\w+)\.jpg$",
        "alex21th/MCV-M3-Project",
        "f44c6474d72362528c14650b04f3a13adc060a4c",
    ),
    "urban100": _make_unlabelled_set(
        "Urban100, Huang et al. 2015: citation requested",
        rf"/Urban100/image_SRF_4/(?P<name>img_(?:{URBAN100_EXTERIORS}))_SRF_4_HR\.png$",
        "jbhuang0604/SelfExSR",
        "8f6dd8c1d20cb7e8792a7177b4f6fd677633f598",
    ),
}
