// In a padded channels-last image, each row of the window covers contiguous memory. So a row of
// outputs is a matrix product that reads the image in place, in one run for each row of the window.

#include "firesteel/backends/cpu/simd/image/window.h"

namespace FIRESTEEL_SIMD {
namespace {

int64_t patch_size(const Window& window) { return window.y.size * window.x.size * window.channels; }

int shares_of_convolution(const Window& window, int64_t filters) {
  const int64_t outputs = window.images * outputs_of_image(window) * filters;
  return static_cast<int>(
      min(window.images, shares_for(cycles_of_products(outputs * patch_size(window)))));
}

template <class F>
void for_each_panel(int64_t columns, const F& visit) {
  for (int64_t i = 0; i < columns; i += kPanelWidth) visit(i, min(kPanelWidth, columns - i));
}

/// Room for one padded image for each share.
class PaddedImages {
 public:
  PaddedImages(const Window& window, int shares)
      : line((window.x.in + 2 * window.x.padding) * window.channels),
        window_(window),
        size_(whole_vectors((window.y.in + 2 * window.y.padding) * line)),
        shares_(shares),
        memory_(shares * size_) {}

  /// Calls `visit(index, padded image)` for each of a share's images.
  template <class F>
  void for_each(int share, const float* images, const F& visit) const {
    float* const padded = memory_.data + share * size_;
    const int64_t width = window_.x.in * window_.channels;
    fill(padded, size_, 0);
    const auto [begin, end] = part_of(window_.images, share, shares_);
    for (int64_t i = begin; i < end; ++i) {
      copy_matrix({images + i * image_size(window_), width, 1}, window_.y.in, width,
                  padded + window_.y.padding * line + window_.x.padding * window_.channels, line);
      visit(i, padded);
    }
  }

  const int64_t line;

 private:
  Window window_;
  int64_t size_;
  int shares_;
  Scratch memory_;
};

/// `tap(i)` is the weight at the window's position i, as a matrix of channels by filters.
template <class Tap>
void slide(const Convolution& task, const Tap& tap) {
  const Window& window = task.window;
  const int64_t filters = task.filters;
  const int64_t depth = patch_size(window);
  const Scratch panels(depth * whole_vectors(filters));
  if (filters % kLanes != 0) fill(panels.data, depth * whole_vectors(filters), 0);
  for_each_panel(filters, [&](int64_t first, int64_t count) {
    const int64_t width = whole_vectors(count);
    for (int64_t i = 0; i < window.y.size * window.x.size; ++i) {
      Matrix from = tap(i);
      from.data += first * from.column_stride;
      copy_matrix(from, window.channels, count,
                  panels.data + first * depth + i * window.channels * width, width);
    }
  });

  const int shares = shares_of_convolution(window, filters);
  const PaddedImages images(window, shares);
  for_each_share(shares, [&](int share) {
    images.for_each(share, task.in, [&](int64_t image, const float* padded) {
      for_each_panel(filters, [&](int64_t first, int64_t count) {
        Product row{.rows = window.x.out,
                    .columns = count,
                    .depth = window.x.size * window.channels,
                    .a = {padded, window.x.stride * window.channels, 1},
                    .b = {panels.data + first * depth, whole_vectors(count), 1},
                    .out = task.out + image * outputs_of_image(window) * filters + first,
                    .out_stride = filters,
                    .bias = task.bias != nullptr ? task.bias + first : nullptr,
                    .relu = task.relu};
        for (int64_t y = 0; y < window.y.out; ++y) {
          multiply_panel(row, {window.y.size, images.line});
          row.a.data += window.y.stride * images.line;
          row.out += window.x.out * filters;
        }
      });
    });
  });
}

// It is a convolution of the result's gradient with the weight turned around.
void find_input_gradient(const Convolution& task) {
  const auto reversed = [](const Window::Axis& axis) {
    return Window::Axis{axis.out, axis.in, axis.size, 1, axis.size - 1 - axis.padding};
  };
  const Window& window = task.window;
  const int64_t size = patch_size(window);
  slide({.window = {window.images, task.filters, reversed(window.y), reversed(window.x)},
         .filters = window.channels,
         .in = task.out_gradient,
         .out = task.in_gradient},
        [&](int64_t i) { return Matrix{task.weight + size - (i + 1) * window.channels, size, 1}; });
}

void find_parameter_gradients(const Convolution& task) {
  const Window& window = task.window;
  const int64_t filters = task.filters;
  const int64_t size = patch_size(window);
  const int64_t line_size = window.x.size * window.channels;
  const int64_t band = ceil_div(window.y.out, ceil_div(outputs_of_image(window), 256));
  const int shares = shares_of_convolution(window, filters);
  const PaddedImages images(window, shares);
  // The weight's gradient, transposed, and then the bias's.
  const PartialSums sums(shares, (size + 1) * filters);
  // In place, the rows of a panel of the gradient would crowd into a few sets of the cache.
  const int64_t panel_size = band * window.x.out * kPanelWidth;
  const Scratch panels(shares * panel_size);
  for_each_share(shares, [&](int share) {
    float* const sum = sums.start(share);
    float* const panel = panels.data + share * panel_size;
    images.for_each(share, task.in, [&](int64_t image, const float* padded) {
      for (int64_t y = 0; y < window.y.out; y += band) {
        const Runs rows{min(band, window.y.out - y), window.y.stride * images.line};
        const float* const gradient =
            task.out_gradient + (image * window.y.out + y) * window.x.out * filters;
        add_rows(gradient, {0, rows.count * window.x.out}, filters, sum + size * filters);
        for_each_panel(filters, [&](int64_t first, int64_t count) {
          copy_matrix({gradient + first, filters, 1}, rows.count * window.x.out, count, panel,
                      count);
          for (int64_t i = 0; i < window.y.size; ++i) {
            float* const out = sum + i * line_size * filters + first;
            const Matrix lines{padded + y * rows.stride + i * images.line, 1,
                               window.x.stride * window.channels};
            multiply_panel({line_size,
                            count,
                            window.x.out,
                            lines,
                            {panel, count, 1},
                            out,
                            filters,
                            nullptr,
                            out},
                           rows);
          }
        });
      }
    });
  });
  const float* const total = sums.total();
  if (task.weight_gradient != nullptr) {
    copy_matrix({total, 1, filters}, filters, size, task.weight_gradient, size);
  }
  copy_if_wanted(total + size * filters, filters, task.bias_gradient);
}

}  // namespace

void convolve(const Convolution& task) {
  slide(task, [&](int64_t i) {
    return Matrix{task.weight + i * task.window.channels, 1, patch_size(task.window)};
  });
}

void convolve_backward(const Convolution& task) {
  if (task.weight_gradient != nullptr || task.bias_gradient != nullptr) {
    find_parameter_gradients(task);
  }
  if (task.in_gradient != nullptr) find_input_gradient(task);
}

}  // namespace FIRESTEEL_SIMD
