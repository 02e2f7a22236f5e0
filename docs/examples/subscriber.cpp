// A lossless subscriber to a run of one camera, written from docs/wire-format.md. For each result it prints
// a line of five parts, counting pixels at the frame's own size:
//
//   index, stamp, the last segment's lasting id, pixels of each class | pixels of each kind | pixels that move
//   | things, as kind#id@ahead,left | the scan's least range, its unseen bearings, and its middle range
//
//   apt install g++ cppzmq-dev libmsgpack-cxx-dev zlib1g-dev
//   g++ -std=c++17 -O2 -DMSGPACK_NO_BOOST subscriber.cpp -o subscriber -lzmq -lz
//   ./subscriber tcp://127.0.0.1:5555

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <map>
#include <msgpack.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>
#include <zmq.hpp>

using Fields = std::map<std::string, msgpack::object>;
using Bytes = std::vector<uint8_t>;

constexpr size_t kClasses = 5, kUnknown = kClasses;
constexpr int64_t kMaxMessage = 8 << 20, kMaxSide = 1 << 15, kMaxCells = 1 << 22, kMaxSegments = 1 << 16;
constexpr int64_t kMaxBearings = 1 << 14;

void require(bool condition, const std::string& problem) {
  if (!condition) throw std::runtime_error(problem);
}

size_t count(const Fields& fields, const std::string& name, int64_t most) {
  const auto value = fields.at(name).as<int64_t>();
  require(0 < value && value <= most, name + " is out of range");
  return value;
}

Bytes inflated(const Fields& fields, const std::string& name, size_t size) {
  const auto packed = fields.at(name).as<Bytes>();
  Bytes plain(size);
  uLongf length = size;
  require(uncompress(plain.data(), &length, packed.data(), packed.size()) == Z_OK && length == size, name + " is damaged");
  return plain;
}

// The segment of each cell, row by row.
std::vector<uint16_t> segment_map(const Fields& fields, size_t width, size_t height, size_t segments) {
  require(width * height <= kMaxCells, "the map is too large");
  const size_t runs = count(fields, "runs", width * height);
  const Bytes lengths = inflated(fields, "run_lengths", runs), flags = inflated(fields, "run_named", (runs + 7) / 8);
  const auto is_named = [&](size_t run) { return (flags[run / 8] >> (7 - run % 8)) & 1; };
  size_t named = 0;
  for (size_t run = 0; run < runs; ++run) named += is_named(run);
  const Bytes names = inflated(fields, "run_segments", 2 * named);

  std::vector<uint16_t> cells;
  for (size_t run = 0, next = 0; run < runs; ++run) {
    const size_t length = lengths[run] + 1;
    uint16_t segment;
    if (is_named(run)) {
      segment = names[next] | names[named + next] << 8;
      ++next;
    } else {
      segment = cells.at(cells.size() + length / 2 - width);
    }
    require(segment < segments && cells.size() + length <= width * height, "a run is out of range");
    cells.insert(cells.end(), length, segment);
  }
  require(cells.size() == width * height, "the runs do not fill the map");
  return cells;
}

std::vector<int64_t> lasting_ids(const Fields& fields, size_t segments) {
  const Bytes planes = inflated(fields, "segment_ids", 8 * segments);
  std::vector<int64_t> ids;
  uint64_t id = 0;
  for (size_t segment = 0; segment < segments; ++segment) {
    uint64_t zigzag = 0;
    for (size_t plane = 0; plane < 8; ++plane) zigzag |= uint64_t{planes[plane * segments + segment]} << 8 * plane;
    id += (zigzag >> 1) ^ -(zigzag & 1);
    ids.push_back(static_cast<int64_t>(id));
  }
  return ids;
}

// The class with the most weight; of equals, the first.
std::vector<size_t> segment_labels(const Fields& fields, size_t segments) {
  const Bytes planes = inflated(fields, "segment_weights", kClasses * segments);
  std::vector<size_t> labels;
  for (size_t segment = 0; segment < segments; ++segment) {
    std::array<uint8_t, kClasses> weights;
    for (size_t plane = 0; plane < kClasses; ++plane) weights[plane] = planes[plane * segments + segment];
    const auto most = std::max_element(weights.begin(), weights.end());
    labels.push_back(*most ? most - weights.begin() : kUnknown);
  }
  return labels;
}

// `areas` are in pixels, and 0 for segments whose label is unknown.
void print_kinds(const Fields& fields, const std::vector<size_t>& labels, const std::vector<size_t>& areas) {
  std::vector<std::string> names{"sky", "ground", "solid", "porous", "object"};
  if (fields.count("kind_names")) fields.at("kind_names").convert(names);
  Bytes kinds(labels.begin(), labels.end());
  if (fields.count("segment_kinds")) kinds = inflated(fields, "segment_kinds", 2 * labels.size());
  std::vector<size_t> pixels(names.size());
  for (size_t segment = 0; segment < labels.size(); ++segment) {
    if (areas[segment]) pixels.at(kinds[segment]) += areas[segment];
  }
  for (size_t kind = 0; kind < names.size(); ++kind) std::cout << ' ' << names[kind] << '=' << pixels[kind];
}

void print_moving(const Fields& fields, const std::vector<size_t>& areas) {
  size_t pixels = 0;
  if (fields.count("segment_moving")) {
    const Bytes moving = inflated(fields, "segment_moving", areas.size());
    for (size_t segment = 0; segment < areas.size(); ++segment) pixels += moving[segment] > 127 ? areas[segment] : 0;
  }
  std::cout << ' ' << pixels;
}

void print_things(const Fields& things) {
  const auto ids = things.at("id").as<std::vector<int64_t>>();
  const auto kinds = things.at("kind").as<std::vector<std::string>>();
  const auto ahead = things.at("ahead_m").as<std::vector<std::optional<double>>>();
  const auto left = things.at("left_m").as<std::vector<std::optional<double>>>();
  for (size_t thing = 0; thing < ids.size(); ++thing) {
    std::cout << ' ' << kinds.at(thing) << '#' << ids[thing];
    if (ahead.at(thing)) std::cout << '@' << *ahead[thing] << ',' << left.at(thing).value();
  }
}

void print_scan(const Fields& scan) {
  const size_t bearings = count(scan, "count", kMaxBearings);
  const Bytes planes = inflated(scan, "ranges", 4 * bearings);
  std::vector<float> ranges(bearings);
  float least = NAN;
  size_t unseen = 0;  // never take these as clear
  for (size_t bearing = 0; bearing < bearings; ++bearing) {
    uint32_t bits = 0;
    for (size_t plane = 0; plane < 4; ++plane) bits |= uint32_t{planes[plane * bearings + bearing]} << 8 * plane;
    std::memcpy(&ranges[bearing], &bits, 4);
    unseen += std::isnan(ranges[bearing]);
    least = std::fmin(least, ranges[bearing]);
  }
  std::cout << ' ' << least << ' ' << unseen << ' ' << ranges[bearings / 2];
}

void print_result(const Fields& fields) {
  const size_t width = count(fields, "width", kMaxSide), height = count(fields, "height", kMaxSide);
  const size_t columns = count(fields, "map_width", kMaxSide), rows = count(fields, "map_height", kMaxSide);
  const size_t segments = count(fields, "segments", kMaxSegments);
  const auto cells = segment_map(fields, columns, rows, segments);
  const auto labels = segment_labels(fields, segments);

  std::vector<size_t> areas(segments);
  for (size_t y = 0; y < height; ++y) {
    const size_t row = (2 * y + 1) * rows / (2 * height);
    for (size_t x = 0; x < width; ++x) ++areas[cells[row * columns + (2 * x + 1) * columns / (2 * width)]];
  }
  std::array<size_t, kClasses + 1> pixels{};
  for (size_t segment = 0; segment < segments; ++segment) {
    pixels[labels[segment]] += areas[segment];
    if (labels[segment] == kUnknown) areas[segment] = 0;
  }
  std::cout << fields.at("index").as<int64_t>() << ' ' << fields.at("stamp_ns").as<int64_t>() << ' '
            << lasting_ids(fields, segments).back();
  for (const size_t total : pixels) std::cout << ' ' << total;
  std::cout << " |";
  print_kinds(fields, labels, areas);
  std::cout << " |";
  print_moving(fields, areas);
  std::cout << " |";
  if (fields.count("things")) print_things(fields.at("things").as<Fields>());
  std::cout << " |";
  if (fields.count("scan")) print_scan(fields.at("scan").as<Fields>());
  std::cout << std::endl;
}

int main(int argc, char** argv) try {
  require(argc == 2, "usage: subscriber ENDPOINT");
  zmq::context_t context;
  zmq::socket_t socket(context, zmq::socket_type::sub);
  socket.set(zmq::sockopt::maxmsgsize, kMaxMessage);
  socket.connect(argv[1]);
  using namespace std::string_view_literals;
  for (const auto topic : {"status/"sv, "wait-for-me\0"sv, "result/"sv}) socket.set(zmq::sockopt::subscribe, topic);

  int64_t due = -1;  // the next result's sequence number, once one has come
  for (zmq::message_t message; socket.recv(message);) {
    const std::string_view bytes = message.to_string_view();
    const size_t delimiter = bytes.find('\0');
    require(delimiter != bytes.npos, "a message has no topic");
    const std::string_view payload = bytes.substr(delimiter + 1);
    const msgpack::unpack_limit limit(256, 256, kMaxMessage, kMaxMessage, 0, 4);
    const auto unpacked = msgpack::unpack(payload.data(), payload.size(), nullptr, nullptr, limit);
    const auto fields = unpacked->as<Fields>();
    require(fields.at("version").as<int>() == 1, "the wire version is not 1");

    if (bytes.rfind("result/", 0) == 0) {
      const auto sequence = fields.at("sequence").as<int64_t>();
      require(due < 0 || sequence <= due, "results were missed");
      due = sequence + 1;
      print_result(fields);
    } else {
      const auto state = fields.at("state").as<std::string>();
      require(state != "failed", fields.at("reason").as<std::string>());
      if (state != "ended") continue;
      require(due < 0 || fields.at("frames").as<int64_t>() <= due, "the last results were missed");
      if (!fields.at("partial").as<bool>()) return 0;
      std::cerr << "subscriber: " << fields.at("reason").as<std::string>() << '\n';
      return 3;
    }
  }
} catch (const std::exception& error) {
  std::cerr << "subscriber: " << error.what() << '\n';
  return 1;
}
