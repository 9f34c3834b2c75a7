#include "runtime/device/units.h"

#include <string.h>

#include "base/log.h"
#include "base/util.h"

stk_status stk_machine_units(const stk_config *config, const stk_cores *cores, int *out) {
  enum { MOST_BY_DEFAULT = 16 };
  *out = (int)stk_option_int(config, STK_OPTION_MACHINE_UNITS);
  if (*out & (*out - 1))
    return stk_fail(STK_INVALID_ARGUMENT, "machine_units must be a power of two, not %d", *out);
  if (*out) return STK_OK;
  int physical = 1;
  for (int i = 1; i < cores->count; i++)
    physical += cores->items[i].physical != cores->items[i - 1].physical;
  for (*out = 1; 2 * *out <= stk_min(physical, MOST_BY_DEFAULT);) *out *= 2;
  return STK_OK;
}

/* The units stand on a ladder: 2i is beside 2i + 1, and i is below i + 2. */
static int place_in_order(stk_selection_order order, int position, int count) {
  int climbing = (count + 1) / 2;
  if (order == STK_HOOF) return position < climbing ? 2 * position : 2 * (count - position) - 1;
  if (order == STK_SNAKE && position & 2 && (position ^ 1) < count) return position ^ 1;
  return position;
}

static void add_device(const stk_config *config, int first_unit, int count, stk_layout *layout) {
  stk_selection_order order = stk_option_int(config, STK_OPTION_SELECTION_ORDER);
  stk_device_layout *device = &layout->devices[layout->device_count++];
  device->unit_count = count;
  for (int i = 0; i < count; i++) device->units[i] = first_unit + place_in_order(order, i, count);
}

static stk_status select_by_count(const stk_config *config, stk_layout *layout, int *units) {
  int64_t counts[STK_MAX_UNITS] = {1};
  int devices = (int)stk_max(1, stk_option_list(config, STK_OPTION_AUTO_SELECT_UNITS, counts));
  *units = 0;
  for (int i = 0; i < devices; i++) {
    if (*units + counts[i] > STK_MAX_UNITS)
      return stk_fail(STK_INVALID_ARGUMENT, "the devices may have %d units in all", STK_MAX_UNITS);
    add_device(config, *units, (int)counts[i], layout);
    *units += (int)counts[i];
  }
  return STK_OK;
}

/* The single units come first, then the pairs, the fours and so on. */
static stk_status select_by_id(const stk_config *config, int units, stk_layout *layout) {
  int64_t ids[STK_MAX_UNITS];
  int count = stk_option_list(config, STK_OPTION_SELECT_UNITS, ids);
  int owners[STK_MAX_UNITS] = {0}; /* the ID, plus one */
  for (int i = 0; i < count; i++) {
    int id = (int)ids[i], index = id, size = 1;
    if (id > 2 * units - 2)
      return stk_fail(STK_INVALID_ARGUMENT,
                      "there is no ID %d: with %d units the IDs are 0 to %d, as `stoker devices` "
                      "shows; --machine_units gives more",
                      id, units, 2 * units - 2);
    for (; index >= units / size; size *= 2) index -= units / size;
    for (int unit = index * size; unit < (index + 1) * size; unit++) {
      if (owners[unit])
        return stk_fail(STK_INVALID_ARGUMENT, "the IDs %d and %d both hold unit %d",
                        owners[unit] - 1, id, unit);
      owners[unit] = id + 1;
    }
    add_device(config, index * size, size, layout);
  }
  return STK_OK;
}

/* Deals a device's cores out from the far end, to the I/O tiles first. One is kept for compute. */
static void deal_cores(const stk_cores *cores, const stk_core_range *ranges,
                       stk_device_layout *device) {
  cpu_set_t left;
  CPU_ZERO(&left);
  for (int u = 0; u < device->unit_count; u++)
    for (int i = 0; i < ranges[device->units[u]].count; i++)
      CPU_SET(cores->items[ranges[device->units[u]].first + i].id, &left);
  for (int u = device->unit_count - 1; u >= 0; u--) {
    stk_core_range range = ranges[device->units[u]];
    for (int i = range.count - 1; i >= 0; i--) {
      if (CPU_COUNT(&device->io_cores) == device->io_tiles || CPU_COUNT(&left) == 1) break;
      CPU_CLR(cores->items[range.first + i].id, &left);
      CPU_SET(cores->items[range.first + i].id, &device->io_cores);
    }
  }
  device->compute_cores = left;
  device->compute_tiles = CPU_COUNT(&left);
  if (CPU_COUNT(&device->io_cores) == device->io_tiles) return;
  stk_warn("%d I/O tiles leave no core for compute on a device with %d: they will share cores",
           device->io_tiles, device->compute_tiles + CPU_COUNT(&device->io_cores));
  if (!CPU_COUNT(&device->io_cores)) device->io_cores = left;
}

stk_status stk_lay_out(const stk_config *config, const stk_cores *cores, int usable,
                       stk_layout *out) {
  int64_t items[STK_MAX_UNITS];
  memset(out, 0, sizeof *out);
  out->pinned = stk_option_list(config, STK_OPTION_SELECT_UNITS, items) > 0;
  if (out->pinned && stk_option_list(config, STK_OPTION_AUTO_SELECT_UNITS, items))
    return stk_fail(STK_INVALID_ARGUMENT, "select units automatically or by ID, not both");
  int units = 0;
  STK_TRY(out->pinned ? stk_machine_units(config, cores, &units)
                      : select_by_count(config, out, &units));
  if (out->pinned) STK_TRY(select_by_id(config, units, out));
  stk_core_range all = {0, out->pinned ? cores->count : (int)stk_min(usable, cores->count)};
  if (units > all.count) stk_warn("%d units on %d cores: they will share cores", units, all.count);
  stk_core_range ranges[STK_MAX_UNITS];
  stk_divide_cores(cores, all, units, ranges);
  for (int u = 0; u < units; u++)
    for (int i = 0; i < ranges[u].count; i++)
      CPU_SET(cores->items[ranges[u].first + i].id, &out->unit_cores[u]);
  for (int d = 0; d < out->device_count; d++) {
    stk_device_layout *device = &out->devices[d];
    /* On the model device the I/O tiles are the chip's. */
    bool modelled = stk_option_on(config, STK_OPTION_USE_MODEL);
    device->io_tiles = modelled ? 0 : (int)stk_option_int(config, STK_OPTION_IO_TILES);
    deal_cores(cores, ranges, device);
    device->compute_tiles = (int)stk_min(device->compute_tiles, usable);
  }
  return STK_OK;
}

stk_cores_text stk_format_cores(const cpu_set_t *cores) {
  stk_cores_text out = {""};
  for (int first = 0; first < CPU_SETSIZE; first++) {
    if (!CPU_ISSET(first, cores)) continue;
    int last = first;
    while (last + 1 < CPU_SETSIZE && CPU_ISSET(last + 1, cores)) last++;
    size_t used = strlen(out.text);
    snprintf(out.text + used, sizeof out.text - used, "%s%d", used ? "," : "", first);
    used = strlen(out.text);
    if (last > first) snprintf(out.text + used, sizeof out.text - used, "-%d", last);
    first = last;
  }
  return out;
}
