#include "firesteel/backends/xla/pjrt/description.h"

#include <span>

namespace firesteel::detail::xla::pjrt {

NamedValues read_named_values(const PJRT_NamedValue* values, size_t count) {
  NamedValues read;
  for (const PJRT_NamedValue& named : std::span(values, count)) {
    NamedValue& value = read[{named.name, named.name_size}];
    switch (named.type) {
      case PJRT_NamedValue_kString:
        value = std::string(named.string_value, named.value_size);
        break;
      case PJRT_NamedValue_kInt64:
        value = named.int64_value;
        break;
      case PJRT_NamedValue_kInt64List:
        value = std::vector(named.int64_array_value, named.int64_array_value + named.value_size);
        break;
      case PJRT_NamedValue_kFloat:
        value = static_cast<double>(named.float_value);
        break;
      case PJRT_NamedValue_kBool:
        value = named.bool_value;
        break;
    }
  }
  return read;
}

std::vector<PJRT_NamedValue> to_named_values(const NamedValues& values) {
  std::vector<PJRT_NamedValue> all;
  for (const auto& [name, value] : values) {
    PJRT_NamedValue& named = all.emplace_back(make_args<PJRT_NamedValue>());
    named.name = name.data();
    named.name_size = name.size();
    named.value_size = 1;
    if (const auto* const text = std::get_if<std::string>(&value)) {
      named.type = PJRT_NamedValue_kString;
      named.string_value = text->data();
      named.value_size = text->size();
    } else if (const auto* const list = std::get_if<std::vector<int64_t>>(&value)) {
      named.type = PJRT_NamedValue_kInt64List;
      named.int64_array_value = list->data();
      named.value_size = list->size();
    } else if (const auto* const integer = std::get_if<int64_t>(&value)) {
      named.type = PJRT_NamedValue_kInt64;
      named.int64_value = *integer;
    } else if (const auto* const flag = std::get_if<bool>(&value)) {
      named.type = PJRT_NamedValue_kBool;
      named.bool_value = *flag;
    } else {
      named.type = PJRT_NamedValue_kFloat;
      named.float_value = static_cast<float>(std::get<double>(value));
    }
  }
  return all;
}

Description describe(const Plugin& plugin, PJRT_DeviceDescription* description) {
  const auto ask = [&]<class Args>(PJRT_Error* (*function)(Args*)) {
    auto args = make_args<Args>();
    args.device_description = description;
    plugin.check(function(&args), "describe the devices");
    return args;
  };
  const PJRT_Api& api = plugin.api();
  const auto kind = ask(api.PJRT_DeviceDescription_Kind);
  const auto attributes = ask(api.PJRT_DeviceDescription_Attributes);
  return {.id = ask(api.PJRT_DeviceDescription_Id).id,
          .process = ask(api.PJRT_DeviceDescription_ProcessIndex).process_index,
          .kind = {kind.device_kind, kind.device_kind_size},
          .attributes = read_named_values(attributes.attributes, attributes.num_attributes)};
}

}  // namespace firesteel::detail::xla::pjrt
