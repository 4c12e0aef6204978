"""The extensions and first bytes of picture and video formats, both those that are read and the others."""

from dataclasses import dataclass


@dataclass(frozen=True)
class UnsupportedFormat:
    """A format that Limner by itself does not read. Its files get an error instead of being passed over.

    For three of them, `limner.media.optional` has a reader.

    Attributes:
        name: What the error calls the format.
        extensions: Its extensions, without dots and separated by spaces.
        signature: A regular expression for its first bytes, or None if they do not give it away.
        advice: What the user can do.
    """

    name: str
    extensions: str
    signature: bytes | None = None
    advice: str = "export it as PNG or JPEG"

    @property
    def suffixes(self) -> set[str]:
        return {f".{extension}" for extension in self.extensions.split()}

    @property
    def cause(self) -> str:
        return f"{self.name} is not supported; {self.advice}"


NOT_MEDIA = "not an image or a video"
XML_PROLOGUE = rb"(?:\xef\xbb\xbf)?(?:\s|<[?!][^>]*>)*"
_TO_MP4 = "convert it to H.264 in an MP4 file"

CAMERA_RAW = UnsupportedFormat(
    "camera RAW",
    "3fr arw cr2 cr3 crw dcr dng erf fff gpr iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw x3f",
    rb"II\*\0.{4}CR|.{4}ftypcrx |II.{4}HEAPCCDR|FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\0|FOVb|\0MRM"
    rb"|II\*\0.*\x12\xc6\x01\0\x04\0\0\0|MM\0\*.*\xc6\x12\0\x01\0\0\0\x04",  # a TIFF with a DNG's version tag
)
RAW_SUFFIXES = CAMERA_RAW.suffixes
SVG = UnsupportedFormat("SVG", "svg svgz", XML_PROLOGUE + rb"<(?:!DOCTYPE )?svg")
JPEG_XL = UnsupportedFormat("JPEG XL", "jxl", rb"\xff\x0a|\0\0\0\x0cJXL ")
UNSUPPORTED = (
    CAMERA_RAW,
    SVG,
    JPEG_XL,
    UnsupportedFormat("PDF", "pdf", rb"%PDF-", "export its pages as PNG"),
    UnsupportedFormat("JPEG XR", "jxr hdp wdp", rb"II\xbc[\0\x01]"),
    UnsupportedFormat("JPEG XS", "jxs", rb"\xff\x10\xff\x50"),
    UnsupportedFormat("JPEG-LS", "jls", rb"\xff\xd8\xff\xf7"),
    UnsupportedFormat("Photoshop's format", "psb psd", rb"8BPS\0"),
    UnsupportedFormat("GIMP's format", "xcf", rb"gimp xcf "),
    UnsupportedFormat("OpenEXR", "exr", rb"v/1\x01"),
    UnsupportedFormat("Radiance HDR", "hdr rgbe", rb"#\?(?:RADIANCE|RGBE)"),
    UnsupportedFormat("DPX or Cineon", "cin dpx", rb"SDPX\0|XPDS.{3}\0|\x80\x2a\x5f\xd7"),
    UnsupportedFormat("DICOM", "dcm dicom", rb".{128}DICM\x02\0"),
    UnsupportedFormat("FITS", "fits fts", rb"SIMPLE  = {20}"),
    UnsupportedFormat("PostScript", "ai eps ps", rb"%!PS-Adobe-\d|\xc5\xd0\xd3\xc6"),
    UnsupportedFormat("DjVu", "djv djvu", rb"AT&TFORM", "export its pages as PNG"),
    UnsupportedFormat("a GPU texture", "astc basis dds ktx ktx2 pvr vtf", rb"DDS \x7c\0|\xabKTX "),
    UnsupportedFormat("a vector drawing", "cdr cgm emf wmf"),
    UnsupportedFormat("a paint program's file", "afphoto aseprite kra ora pdn procreate pspimage"),
    UnsupportedFormat(
        "this picture format",
        "bpg cur dcx flif icns iff ilbm jbig2 jng lbm pam pcd pct pict ras wbmp xbm xpm xwd",
        rb"BPG\xfb|FLIF[1-d][012]|icns\0|P7\nWIDTH|/\* XPM \*/|\x59\xa6\x6a\x95|FORM.{4}ILBM",
    ),
    UnsupportedFormat("cinema RAW video", "ari braw crm r3d", rb".{4}RED[12]", _TO_MP4),
    UnsupportedFormat(
        "this video format",
        "266 amv av1 bik bk2 dav dnxhd drc flc fli gxf h261 h263 h266 mng nsv roq smk swf vc1 vvc yuv",
        advice=_TO_MP4,
    ),
)

_IMAGES = (
    "apng avif avifs bmp dib gif heic heics heif heifs hif ico j2c j2k jfi jfif jif jp2 jpc jpe jpeg jpf jpg "
    "jps jpx mpo pbm pcx pfm pgm pjpeg png pnm ppm qoi sgi tga tif tiff webp"
)
_VIDEOS = (
    "264 265 3g2 3gp 3gpp asf avc avi divx dv dvr-ms f4v flv h264 h265 hevc insv ivf m1v m2p m2t m2ts m2v "
    "m4v mj2 mjpeg mjpg mk3d mkv mov mp4 mpe mpeg mpg mpv mts mxf nut obu ogm ogv qt rm rmvb tod ts vob vro "
    "webm wmv wtv y4m"
)
STILL_SUFFIXES = {f".{extension}" for extension in _IMAGES.split()} - {".gif"}
VIDEO_SUFFIXES = {f".{extension}" for extension in _VIDEOS.split()}
MEDIA_SUFFIXES = {f".{extension}" for extension in _IMAGES.split()} | VIDEO_SUFFIXES
MEDIA_SUFFIXES.update(*(each.suffixes for each in UNSUPPORTED))

# These find a file whose extension is wrong or missing.
MEDIA_SIGNATURES = (
    rb"\xff\xd8\xff|\x89PNG|GIF8|II[*+]\0|MM\0[*+]|BM.{4}\0{4}|qoif|.{8}WEBP",
    rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",  # JPEG 2000
    rb"P[1-6]\s(?:#[^\n]*\n)*\d+\s+\d+\s",  # PBM, PGM and PPM
    rb".{4}ftyp(?!M4[AB])|.{4}(?:moov\0|mdat|wide\0)",  # MP4, MOV, HEIC and AVIF, but no audio
    rb"\x1a\x45\xdf\xa3|.{8}AVI |FLV\x01|DKIF|YUV4MPEG2 |\.RMF|OggS.{24}\x80theora",
    rb"\x06\x0e\x2b\x34\x02\x05",  # MXF
    rb"(?:.{4})?G[\x00\x1f\x40-\x5f].(?=[\x10-\x3f]).{185}(?:.{4})?G.{187}(?:.{4})?G",  # MPEG-TS
    rb"\0\0\x01[\xb3\xba]",  # MPEG-1 and MPEG-2
    rb"\0\0\0\x01(?:[\x27\x47\x67][\x42\x4d\x58\x64\x6e\x7a\xf4]|\x09.\0\0|[\x40\x46]\x01)",  # H.264 and HEVC
    # Templates of web pages can start like an SVG, so that format is found by its extension alone.
    *(each.signature for each in UNSUPPORTED if each.signature and each is not SVG),
)
