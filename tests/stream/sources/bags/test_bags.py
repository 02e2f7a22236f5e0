import gzip
import shutil
import sqlite3
import struct
import tracemalloc
from contextlib import closing

import av
import cv2
import numpy as np
import pytest
import zstandard

pytest.importorskip("rosbags")

from support import bags
from support.bags import compressed, raw, stamp, write_bag
from support.media import QUADRANTS, assert_is_card, card, cut, number_of, numbered, read, write_video

from skyground.errors import InputError
from skyground.stream.sources.recorded import open_recorded

STORAGES = {
    "ros1": "a.bag",
    "ros1 BZ2": "a.bag",
    "ros1 LZ4": "a.bag",
    "sqlite3": "a",
    "sqlite3 FILE": "a",
    "sqlite3 MESSAGE": "a",
    "mcap": "a",
    "bare": "a.mcap",
    "bare ZSTD": "a.mcap",
    "bare-ros1 LZ4": "a.mcap",
}
DEPTH = raw(np.zeros((48, 64), np.uint16), "16UC1")


def drive(count, first=0):
    return {"/cam": [raw(picture) for picture in numbered(first + count)[first:]]}


def assert_is_drive(frames, count):
    assert [(frame.index, frame.stamp_ns) for frame in frames] == [(index, stamp(index)) for index in range(count)]
    assert {(frame.frame_id, frame.clock) for frame in frames} == {("cam_optical", "ros")}
    np.testing.assert_array_equal([frame.bgr for frame in frames], numbered(count))


def read_one(tmp_path, message):
    (frame,), _ = read(write_bag(tmp_path / "one.bag", {"/cam": [message]}))
    return frame.bgr


@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage_gives_the_only_camera_with_its_header_stamps(tmp_path, storage):
    frames, partial = read(write_bag(tmp_path / STORAGES[storage], {**drive(12), "/depth": [DEPTH] * 12}, storage))
    assert_is_drive(frames, 12)
    assert not partial


@pytest.mark.parametrize("storage", ["ros1", "ros1 BZ2", "ros1 LZ4", "sqlite3", "mcap", "bare", "bare ZSTD"])
@pytest.mark.parametrize("zeros", [0, 5000])
def test_a_bag_cut_by_power_loss_gives_its_whole_frames(tmp_path, storage, zeros):
    path = file = write_bag(tmp_path / STORAGES[storage], drive(40), storage)
    if path.is_dir():
        (path / "metadata.yaml").unlink()
        (file,) = path.iterdir()
    cut(file, 0.6)
    file.write_bytes(file.read_bytes() + bytes(zeros))
    frames, partial = read(path)
    assert partial
    assert 17 <= len(frames) <= 25
    # With no checksum, nothing tells the zeros that complete a message from black pixels.
    assert_is_drive(frames[:-1] if zeros else frames, len(frames) - bool(zeros))


@pytest.mark.parametrize("storage", ["ros1", "sqlite3", "bare ZSTD"])
def test_a_cut_bag_is_never_held_in_memory(tmp_path, storage):
    path = write_bag(tmp_path / STORAGES[storage], {"/cam": drive(40)["/cam"] * 15}, storage)
    path = path / "a.db3" if path.is_dir() else path
    cut(path, 0.9)
    path.write_bytes(path.read_bytes() + b"\xfe" * 20_000)
    read(path, end=0.1)  # loads the message types
    tracemalloc.start()
    try:
        with open_recorded(path) as source:
            assert sum(1 for _ in source) > 500  # 5 MB
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("stated_offset", [0, 2**62, 2**64 - 1])
def test_a_ros1_bag_that_was_never_closed(tmp_path, stated_offset):
    path = write_bag(tmp_path / "a.bag", drive(12))
    data = bytearray(path.read_bytes())
    field = data.index(b"index_pos=") + 10
    (index_offset,) = struct.unpack_from("<Q", data, field)
    struct.pack_into("<Q", data, field, stated_offset)
    (tmp_path / "a.bag.active").write_bytes(data[:index_offset])
    frames, partial = read(tmp_path / "a.bag.active")
    assert_is_drive(frames, 12)
    assert partial


def test_messages_left_in_a_write_ahead_log_are_read(tmp_path):
    path = write_bag(tmp_path / "a", drive(2), "sqlite3")
    with closing(sqlite3.connect(path / "a.db3")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        data = bags.serialise(False, *drive(1, first=2)["/cam"][0], stamp(2))
        database.execute("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, 5, ?)", [data])
        database.commit()
        shutil.copytree(path, tmp_path / "crashed")
    assert_is_drive(read(tmp_path / "crashed")[0], 3)


def test_a_bag_with_no_type_definitions(tmp_path):
    path = write_bag(tmp_path / "a", drive(3), "sqlite3")
    with closing(sqlite3.connect(path / "a.db3")) as database:
        database.execute("DROP TABLE message_definitions")
    assert_is_drive(read(path)[0], 3)
    assert_is_drive(read(path / "a.db3")[0], 3)


@pytest.mark.parametrize(("storage", "suffix"), [("sqlite3", "db3"), ("mcap", "mcap")])
def test_a_split_bag_is_one_drive(tmp_path, storage, suffix):
    (folder := tmp_path / "trip").mkdir()
    names = [f"trip_{number}.{suffix}" for number in range(11)]
    for number, name in enumerate(names):
        part = write_bag(tmp_path / f"part{number}", drive(1, first=number), storage, first=number)
        next(part.glob(f"*.{suffix}")).rename(folder / name)
    assert_is_drive(read(folder)[0], 11)
    (folder / "metadata.yaml").write_text(f"rosbag2_bagfile_information: {{relative_file_paths: {names}}}")
    frames, partial = read(folder)
    assert_is_drive(frames, 11)
    assert not partial
    (folder / names[4]).unlink()
    frames, partial = read(folder)
    assert (len(frames), partial) == (10, True)


def mosaic(order):
    """Each cell holds only the colour that ROS's name gives it, reading the first two rows left to right."""
    cells = np.array(["bgr".index(letter) for letter in order]).reshape(2, 2)
    return np.take_along_axis(card(), np.tile(cells, (24, 32))[..., None], axis=2)[..., 0]


def yuv(encoding):
    blue, green, red = card().transpose(2, 0, 1) / 255
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    y, u, v = np.rint([16 + 219 * luma, 128 + 224 * (blue - luma) / 1.772, 128 + 224 * (red - luma) / 1.402])
    chroma = np.where(np.arange(64) % 2 == (encoding == "nv21"), u, v)
    if encoding.startswith("nv"):
        return np.vstack([y, chroma[::2]]).astype(np.uint8)
    return np.dstack([chroma, y] if encoding in ("uyvy", "yuv422") else [y, chroma]).astype(np.uint8)


RAW = {
    "bgr8": card(),
    "8UC3": card(),
    "rgb8": card()[..., ::-1],
    "bgra8": np.dstack([card(), card()[..., :1]]),
    "rgba8": np.dstack([card()[..., ::-1], card()[..., :1]]),
    "rgb16": card()[..., ::-1].astype("<u2") << 8,
    "bayer_grbg16": mosaic("grbg").astype("<u2") << 8,
    **{f"bayer_{order}8": mosaic(order) for order in ("rggb", "bggr", "gbrg", "grbg")},
    **{encoding: yuv(encoding) for encoding in ("yuyv", "yuv422_yuy2", "uyvy", "yuv422", "nv12", "nv21")},
}


@pytest.mark.parametrize("encoding", RAW)
@pytest.mark.parametrize("padding", [0, 7])
def test_raw_encodings_have_the_right_colours(tmp_path, encoding, padding):
    bgr = read_one(tmp_path, raw(RAW[encoding], encoding, padding=padding, height=48))
    assert bgr.shape == (48, 64, 3)
    assert_is_card(bgr, tolerance=2)


@pytest.mark.parametrize("order", "<>")
def test_mono16_of_either_byte_order(tmp_path, order):
    grey = card()[..., 0]
    pixels = (grey.astype(np.uint16) * 256 + 3).astype(f"{order}u2")
    bgr = read_one(tmp_path, raw(pixels, "mono16", padding=2, big_endian=order == ">"))
    np.testing.assert_array_equal(bgr, np.dstack([grey] * 3))


@pytest.mark.parametrize(
    ("format", "suffix", "pixels"),
    [
        ("jpeg", ".jpg", card()),
        ("rgb8; jpeg compressed bgr8", ".jpg", card()),
        ("bgr8; png compressed rgb8", ".png", card()[..., ::-1]),
        ("bayer_rggb8; png compressed ", ".png", mosaic("rggb")),
    ],
)
def test_compressed_images(tmp_path, format, suffix, pixels):
    assert_is_card(read_one(tmp_path, compressed(cv2.imencode(suffix, pixels)[1], format)))


def packets(tmp_path, codec, b_frames):
    settings = f"keyint=6:min-keyint=6:scenecut=0:bframes={b_frames}:b-adapt=0:open-gop=0:repeat-headers=1"
    options = {"crf": "10", f"{codec[3:]}-params": settings + ":log-level=none:pools=none" * (codec == "libx265")}
    path = write_video(tmp_path / f"a.h{codec[4:]}", numbered(18), codec=codec, options=options)
    with av.open(path) as container:
        return [bytes(packet) for packet in container.demux() if packet.size]


@pytest.mark.parametrize("b_frames", [0, 2])
@pytest.mark.parametrize(
    ("kind", "codec", "format"),
    [
        (bags.VIDEO, "libx264", "h264"),
        (bags.VIDEO, "libx265", "h265"),
        (bags.COMPRESSED, "libx264", "h264"),
        (bags.PACKET, "libx264", "libx264"),
        (bags.PACKET, "libx265", "hevc;nv12;bgr8;bgr8"),
    ],
)
def test_video_packets_are_decoded_from_the_first_key_frame(tmp_path, kind, codec, format, b_frames):
    messages = [compressed(data, format, kind) for data in packets(tmp_path, codec, b_frames)]
    frames, partial = read(write_bag(tmp_path / "a.mcap", {"/cam": messages[2:]}, "bare", first=2))
    assert [(number_of(frame.bgr), frame.stamp_ns) for frame in frames] == [(n, stamp(n)) for n in range(6, 18)]
    assert (frames[0].frame_id, partial) == ("cam_optical", False)


@pytest.mark.parametrize(("codec", "format"), [("libvpx", "vp8"), ("libvpx-vp9", "vp9"), ("libsvtav1", "av1")])
def test_other_video_codecs(tmp_path, codec, format):
    with av.open(write_video(tmp_path / "a.mkv", [card(64, 64)] * 3, codec=codec)) as container:
        messages = [compressed(packet, format, bags.VIDEO) for packet in container.demux() if packet.size]
    frames, _ = read(write_bag(tmp_path / "a.mcap", {"/cam": messages}, "bare"))
    assert [frame.stamp_ns for frame in frames] == [stamp(index) for index in range(3)]
    assert_is_card(frames[2].bgr)


def test_foxgloves_raw_images_with_no_definition_in_the_bag(tmp_path):
    _, fields = raw(card()[..., ::-1], "rgb8", padding=3)
    del fields["is_bigendian"]
    path = write_bag(tmp_path / "a", {"/cam": [(bags.RAW_IMAGE, fields)]}, "sqlite3")
    with closing(sqlite3.connect(path / "a.db3")) as database:
        database.execute("DROP TABLE message_definitions")
    assert_is_card(read(path)[0][0].bgr)


def test_foxgloves_protobuf_images(tmp_path):
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
    from mcap_protobuf.writer import Writer

    file = descriptor_pb2.FileDescriptorProto(name="image.proto", package="foxglove", syntax="proto3")
    file.dependency.append(timestamp_pb2.DESCRIPTOR.name)
    fields = file.message_type.add(name="CompressedImage").field
    fields.add(name="timestamp", number=1, type="TYPE_MESSAGE", type_name=".google.protobuf.Timestamp")
    for number, (name, kind) in enumerate([("data", "BYTES"), ("format", "STRING"), ("frame_id", "STRING")], 2):
        fields.add(name=name, number=number, type=f"TYPE_{kind}")
    descriptor = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    image = message_factory.GetMessageClass(descriptor.message_types_by_name["CompressedImage"])
    with Writer(str(tmp_path / "a.mcap")) as writer:
        for index, picture in enumerate(numbered(2)):
            message = image(data=bytes(cv2.imencode(".png", picture)[1]), format="png", frame_id="cam_optical")
            message.timestamp.FromNanoseconds(stamp(index))
            writer.write_message("/cam", message, log_time=index)
    assert_is_drive(read(tmp_path / "a.mcap")[0], 2)


def test_several_cameras_need_a_topic_and_refusals_list_the_usable_ones(tmp_path):
    topics = {
        "/front": [raw(card())],
        "/rear": [raw(card()[::-1])],
        "/range": [DEPTH],
        "/depth/image": [raw(np.zeros((4, 4), np.uint16), "mono16")],
        "/packed": [compressed(b"", "32FC1; compressedDepth png")],
        "/strange": [raw(card(), "hsv8")],
    }
    path = write_bag(tmp_path / "a.bag", topics)
    np.testing.assert_array_equal(read(path, topic="front")[0][0].bgr[0, 0], QUADRANTS[0, 0])
    np.testing.assert_array_equal(read(path, topic="/rear")[0][0].bgr[0, 0], QUADRANTS[1, 0])
    for topic, cause in [
        (None, "2 camera topics"),
        ("/side", "no images on /side"),
        ("/range", "/range holds depth"),
        ("/depth/image", "/depth/image holds depth"),
        ("/packed", "/packed holds depth"),
        ("/strange", "/strange has the encoding 'hsv8'"),
    ]:
        with pytest.raises(InputError, match=f"a.bag: .*{cause}.*`topic`: /front, /rear$"):
            read(path, topic=topic)


def test_log_time_serves_where_header_stamps_are_zero(tmp_path):
    frames, _ = read(write_bag(tmp_path / "a.bag", drive(2), stamp=lambda index: 0))
    assert frames[1].stamp_ns == bags.FIRST_STAMP + bags.LOG_DELAY + 10**8
    frames, _ = read(write_bag(tmp_path / "simulated.bag", drive(2), stamp=lambda index: index))
    assert [frame.stamp_ns for frame in frames] == [0, 1]
    frames, _ = read(write_bag(tmp_path / "some.bag", drive(8), stamp=lambda n: stamp(n) if n % 3 else 0), end=0.45)
    assert [frame.stamp_ns - stamp(frame.index) for frame in frames] == pytest.approx([0] * 5, abs=2)
    assert [frame.log_time_ns for frame in frames] == [bags.FIRST_STAMP + bags.LOG_DELAY + n * 10**8 for n in range(5)]


def test_a_topic_has_one_depth(tmp_path):
    images = [raw(np.full((4, 4), value, np.uint16), "mono16") for value in (900, 4000, 900)]
    assert [frame.bgr.max() for frame in read(write_bag(tmp_path / "a.bag", {"/cam": images}))[0]] == [56, 250, 56]


@pytest.mark.parametrize("compress", [zstandard.compress, gzip.compress])
def test_image_transports_zstd_topic(tmp_path, compress):
    def message(encoding, data):
        return compressed(struct.pack("<IIBII", 48, 64, 0, 192, len(encoding)) + encoding + data, "zstd")

    data = compress(card()[..., ::-1].tobytes())
    topics = {"/cam": [message(b"rgb8", data[:20]), message(b"rgb8", data)], "/range": [message(b"16UC1", data)]}
    (frame,), partial = read(write_bag(tmp_path / "a", topics, "sqlite3"))
    np.testing.assert_array_equal(frame.bgr, card())
    assert (frame.index, partial) == (1, True)


@pytest.mark.parametrize("storage", ["ros1 LZ4", "bare ZSTD"])
def test_frames_after_a_lost_chunk_keep_their_indices(tmp_path, storage):
    path = write_bag(tmp_path / STORAGES[storage], drive(40), storage)
    clean = path.read_bytes()
    start = clean.index(b"\x04\x22\x4d\x18" if storage == "ros1 LZ4" else zstandard.FRAME_HEADER, len(clean) // 2)
    path.write_bytes(clean[:start] + bytes(4096) + clean[start + 4096 :])
    frames, partial = read(path)
    assert [(frame.index, frame.stamp_ns) for frame in frames] == [(n := number_of(f.bgr), stamp(n)) for f in frames]
    assert (frames[-1].index, frames[-1].drops, partial) == (39, 40 - len(frames), True)
    assert frames[-1].drops


@pytest.mark.parametrize("b_frames", [0, 2])
def test_a_damaged_packet_costs_the_frames_up_to_the_next_key_frame(tmp_path, b_frames):
    messages = [compressed(data, "h264") for data in packets(tmp_path, "libx264", b_frames)]
    path = write_bag(tmp_path / "a", {"/cam": messages}, "sqlite3")
    whole, _ = read(path)
    with closing(sqlite3.connect(path / "a.db3")) as database, database:
        database.execute("UPDATE messages SET data = substr(data, 1, 30) WHERE id = 8")
    frames, partial = read(path)
    assert [frame.index for frame in frames if frame.index > 6] == list(range(12, 18))
    assert (frames[-1].drops, partial) == (18 - len(frames), True)
    for frame in frames:
        np.testing.assert_array_equal(frame.bgr, whole[frame.index].bgr)
        assert frame.stamp_ns == stamp(frame.index)


@pytest.mark.parametrize(("side", "cause"), [(100_000, "over the limit"), (1000, "no frames.*fewer bytes")])
def test_an_image_that_claims_a_false_size(tmp_path, side, cause):
    kind, fields = raw(card())
    with pytest.raises(InputError, match=cause):
        read_one(tmp_path, (kind, {**fields, "width": side, "height": side, "step": side * 3}))


@pytest.mark.parametrize("name", ["a.bag", "a.db3", "a.mcap"])
def test_a_file_that_only_has_a_bags_name(tmp_path, name):
    (tmp_path / name).write_text("notes\n" * 100)
    with pytest.raises(InputError, match=f"{name}: not a"):
        read(tmp_path / name)


@pytest.mark.parametrize("storage", ["ros1", "sqlite3", "mcap", "bare"])
def test_a_bag_with_no_frames_fails(tmp_path, storage):
    with pytest.raises(InputError, match="holds no images"):
        read(write_bag(tmp_path / STORAGES[storage], {}, storage))


@pytest.mark.parametrize("storage", ["ros1", "ros1 LZ4", "sqlite3", "bare", "bare ZSTD"])
def test_damage_anywhere_is_a_partial_read_or_a_clear_error(tmp_path, storage):
    path = write_bag(tmp_path / STORAGES[storage], {"/cam": [raw(card(8, 6))] * 6}, storage)
    path = path / "a.db3" if path.is_dir() else path
    clean, outcomes = path.read_bytes(), set()
    filled = np.flatnonzero(np.frombuffer(clean.replace(b" ", b"\0"), np.uint8))  # padding makes up most of a small bag
    for offset in np.random.default_rng(0).choice(filled, 40):
        for damaged in (clean[:offset], clean[:offset] + b"\xff" * 4 + clean[offset + 4 :]):
            path.write_bytes(damaged)
            try:
                outcomes.add(len(read(path)[0]))
            except InputError:
                outcomes.add(0)
    assert {0, 6} <= outcomes <= set(range(7))


def test_real_bags(shared_data):
    folder = shared_data / "formats"
    for camera, stamp_ns in [("hand_color", 1648052479616566426), ("frontleft", 1648052479289076180)]:
        (plain,), _ = read(folder / "raw.bag", topic=f"/spot/camera/{camera}/image")
        (packed,), _ = read(folder / "compressed.bag", topic=f"/spot/camera/{camera}/image/compressed")
        assert plain.stamp_ns == packed.stamp_ns == stamp_ns
        assert cv2.PSNR(plain.bgr, packed.bgr) > 30
    with pytest.raises(InputError, match="/spot/depth/frontleft/image/compressedDepth holds depth"):
        read(folder / "compressedDepth.bag")
