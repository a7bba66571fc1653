"""The models, one to a file. Each supplies its steps to the one solver and the shared kernels."""

from daskfcm.solver.fcm import FCM
from daskfcm.variants.cosine import Cosine
from daskfcm.variants.gustafson_kessel import GustafsonKessel
from daskfcm.variants.noise import Noise
from daskfcm.variants.possibilistic import PCM, PFCM
from daskfcm.variants.spatial import Spatial

VARIANTS: dict[str, type[FCM]] = {
    "fcm": FCM,
    "noise": Noise,
    "spatial": Spatial,
    "gk": GustafsonKessel,
    "pcm": PCM,
    "pfcm": PFCM,
    "cosine": Cosine,
}
