// Shares the boxes of a call among tasks. Every element of a result belongs to one task, and is
// added up in the order of boxes, bins and cells, so the number of threads does not change it.
#include "regions/bins.h"
#include "regions/groups.h"
#include "runtime/buffer.h"

namespace jaxpool::regions {
namespace {

Index product(const std::vector<Index>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Index{1}, std::multiplies<>());
}

struct Sizes {
  explicit Sizes(const Call& call)
      : examples(call.x().shape[0]),
        images(call.x().shape[1]),
        height(call.spatial(call.x())[0]),
        cells(product(call.spatial(call.x()))),
        boxes(call.y().shape[1]),
        bins(product(call.spatial(call.y()))),
        channels(call.channels(call.x())) {}

  Index examples, images, height, cells, boxes, bins, channels;  // `height` is the first axis.
};

// The image of a box, or -1 if it has none.
Index image_of(const Call& call, Index box) {
  const Index image = static_cast<const std::int32_t*>(call.operands[2].data)[box];
  return 0 <= image && image < call.x().shape[1] ? image : -1;
}

void pool_channels_last(const Call& call, const Threads& threads) {
  const Sizes n(call);
  const Loops kernels = chosen_kernels().loops_for(call);
  // Boxes that lie near each other are pooled in a row, while their cells are in the cache.
  std::vector<std::pair<Index, Index>> order;
  const Bins all(call);
  for (Index box = 0; box < n.examples * n.boxes; ++box) {
    if (call.continues() && image_of(call, box) < 0) continue;
    const Index plane = box / n.boxes * n.images + image_of(call, box);
    order.emplace_back(plane * n.height + all.reach(box).begin, box);
  }
  if (order.empty()) return;
  std::sort(order.begin(), order.end());
  share_ranges(call, threads, order.size(), [&](Range range) {
    Bins bins(call);
    Rows rows = rows_of(call);
    for (Index i = range.begin; i < range.end; ++i) {
      const Index box = order[i].second, image = image_of(call, box);
      rows.origin = box / n.boxes * n.images * n.cells;
      bins.each(box, image, {0, image < 0 ? 0 : n.height},
                [&](const List& list, Index bin) { kernels.list(rows, list, box * n.bins + bin); });
    }
  });
}

// A task clears a band of one image, small enough to stay in the cache, and adds the boxes to it.
void spread_channels_last(const Call& call, const Threads& threads) {
  constexpr Index kBandBytes = 1 << 20, kMostBands = 256;
  const Sizes n(call);
  const Groups groups(call.operands[2], n.images, threads);
  const Loops kernels = chosen_kernels().loops_for(call);
  const Index planes = n.examples * n.images, line = n.cells / n.height * n.channels;
  const Index for_threads = ceil_div(planes * n.height, 2 * std::max<Index>(threads.count, 1));
  const Index for_cache = ceil_div(kBandBytes, line * sizeof(float));
  const Index height = std::max(std::min(for_cache, for_threads), n.height / kMostBands);
  const Index bands = ceil_div(n.height, height);
  std::vector<Range> reaches(n.examples * n.boxes);
  const Bins all(call);
  for (std::size_t box = 0; box < reaches.size(); ++box) reaches[box] = all.reach(box);

  share_tasks(threads, useful_threads(data_bytes(call)), planes * bands, [&](Index task) {
    const Index plane = task / bands, example = plane / n.images, image = plane % n.images;
    const Range band{task % bands * height, std::min((task % bands + 1) * height, n.height)};
    Rows rows = rows_of(call);
    rows.origin = example * n.images * n.cells;
    std::fill_n(static_cast<float*>(rows.x) + (plane * n.height + band.begin) * line,
                band.size() * line, 0.f);
    Bins bins(call);
    const Cells members = groups.members(example, image);
    for (Index i = 0; i < members.size; ++i) {
      const Index box = example * n.boxes + members.at[i];
      if (reaches[box].end <= band.begin || reaches[box].begin >= band.end) continue;
      bins.each(box, image, band,
                [&](const List& list, Index bin) { kernels.list(rows, list, box * n.bins + bin); });
    }
  });
}

// A task takes a few channels of one image, and works on a copy of them with channels last.
void run_channels_first(const Call& call, const Threads& threads) {
  constexpr Index kChannels = kWidestVectorBytes / sizeof(float);
  const Sizes n(call);
  const Groups groups(call.operands[2], n.images, threads);
  const Loops kernels = chosen_kernels().loops_for(call);
  const Rows whole = rows_of(call);
  const Index parts = ceil_div(n.channels, kChannels), line = n.cells / n.height;
  for (Index box = 0, size = n.channels * n.bins; box < n.examples * n.boxes; ++box) {
    if (call.backward() || call.continues() || image_of(call, box) >= 0) continue;
    std::fill_n(whole.y + box * size, size, 0.f);
    if (whole.winners) std::fill_n(whole.winners + box * size, size, -1);
  }

  const Index tasks = n.examples * n.images * parts;
  share_tasks(threads, useful_threads(data_bytes(call)), tasks, [&](Index task) {
    const Index plane = task / parts, example = plane / n.images, image = plane % n.images;
    const Index first = task % parts * kChannels, width = std::min(kChannels, n.channels - first);
    const Cells members = groups.members(example, image);
    Bins bins(call);
    // Only the part of the image that some box reaches is read.
    Range band{call.backward() ? 0 : n.height, call.backward() ? n.height : 0};
    for (Index i = 0; i < members.size && band.size() < n.height; ++i) {
      const Range reach = bins.reach(example * n.boxes + members.at[i]);
      band = {std::min(band.begin, reach.begin), std::max(band.end, reach.end)};
    }
    const Index skipped = band.begin * line, cells = std::max<Index>(band.size(), 0) * line;
    Buffer memory[3];
    float *const x = memory[0].hold<float>(cells * width), *const y = memory[1].hold<float>(n.bins *
                                                                                            width);
    auto* const winners = memory[2].hold<std::int32_t>(whole.winners ? n.bins * width : 0);
    const Rows rows{x, cells, -image * n.cells - skipped, y, winners, width};
    const Matrix planes{whole.x, (plane * n.channels + first) * n.cells + skipped, n.cells};

    if (call.backward()) {
      std::fill_n(x, cells * width, 0.f);
    } else if (cells > 0) {
      kernels.transpose_x(planes, {x, 0, width}, width, cells);
    }
    for (Index i = 0; i < members.size; ++i) {
      const Index box = example * n.boxes + members.at[i];
      const Index offset = (box * n.channels + first) * n.bins;
      const Matrix values{whole.y, offset, n.bins}, copy{y, 0, width};
      if (call.backward()) kernels.transpose(values, copy, width, n.bins);
      bins.each(box, image, band,
                [&](const List& list, Index at) { kernels.list(rows, list, at); });
      if (!call.backward()) kernels.transpose(copy, values, n.bins, width);
      if (!whole.winners) continue;
      kernels.transpose({rows.winners, 0, width}, {whole.winners, offset, n.bins}, n.bins, width);
    }
    if (call.backward()) kernels.transpose({x, 0, width}, planes, cells, width);
  });
}

// A task adds up some of the channels of one example.
void put_channels_last(const Call& call, const Threads& threads) {
  constexpr Index kChannels = 64;
  const Sizes n(call);
  const auto* y = static_cast<const float*>(call.y().data);
  const auto* winners = static_cast<const std::int32_t*>(call.operands[1].data);
  auto* x = static_cast<float*>(call.x().data);
  const Index cells = n.images * n.cells, rows = n.boxes * n.bins, channels = n.channels;
  const Index parts = ceil_div(channels, kChannels);
  share_ranges(call, threads, n.examples * cells * channels,
               [&](Range range) { std::fill(x + range.begin, x + range.end, 0.f); });
  share_tasks(threads, useful_threads(data_bytes(call)), n.examples * parts, [=](Index task) {
    const Index example = task / parts;
    const Index first = task % parts * kChannels, last = std::min(first + kChannels, channels);
    float* images = x + example * cells * channels;
    for (Index row = example * rows; row < (example + 1) * rows; ++row) {
      for (Index c = first; c < last; ++c) {
        const Index cell = winners[row * channels + c];
        const Index later = winners[std::min(row + 1, (example + 1) * rows - 1) * channels + c];
        if (0 <= later && later < cells) __builtin_prefetch(images + later * channels + c);
        if (0 <= cell && cell < cells) images[cell * channels + c] += y[row * channels + c];
      }
    }
  });
}

// A task clears one channel of one example, and adds it up.
void put_channels_first(const Call& call, const Threads& threads) {
  const Sizes n(call);
  const auto* y = static_cast<const float*>(call.y().data);
  const auto* winners = static_cast<const std::int32_t*>(call.operands[1].data);
  auto* x = static_cast<float*>(call.x().data);
  share_tasks(threads, useful_threads(data_bytes(call)), n.examples * n.channels, [=](Index task) {
    const Index example = task / n.channels, channel = task % n.channels;
    const auto plane = [&](Index image) {
      return x + ((example * n.images + image) * n.channels + channel) * n.cells;
    };
    for (Index image = 0; image < n.images; ++image) std::fill_n(plane(image), n.cells, 0.f);
    Index image = 0;
    for (Index box = example * n.boxes; box < (example + 1) * n.boxes; ++box) {
      const Index first = (box * n.channels + channel) * n.bins;
      for (Index i = first; i < first + n.bins; ++i) {
        const Index cell = winners[i];
        if (cell < 0 || cell >= n.images * n.cells) continue;
        if (cell < image * n.cells || cell >= (image + 1) * n.cells) image = cell / n.cells;
        plane(image)[cell - image * n.cells] += y[i];
      }
    }
  });
}

}  // namespace

void run_boxes(const Call& call, const Threads& threads) {
  if (call.operation == Operation::kPut) {
    return (call.channels_last ? put_channels_last : put_channels_first)(call, threads);
  }
  if (!call.channels_last) return run_channels_first(call, threads);
  (call.backward() ? spread_channels_last : pool_channels_last)(call, threads);
}

}  // namespace jaxpool::regions
