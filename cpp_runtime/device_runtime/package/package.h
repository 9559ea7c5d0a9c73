// An NN Package, or a bare model: its graph, and what else it carries.
#pragma once

#include "graph/model.h"
#include "package/archive.h"
#include "package/json.h"

namespace nnc::rt {

class Package {
 public:
  // Neither loads any code.
  bool open(const char* path, Error& error) { return archive_.open(path, error) && read_contents(error); }
  bool open_copy(Bytes bytes, Error& error) { return archive_.open_copy(bytes, error) && read_contents(error); }

  const Model& model() const { return model_; }
  const Graph& graph() const { return model_.graphs[model_.main]; }

  // A list in nnc's own part of the manifest. Nothing in it has been checked.
  Span<const Json> listed(const char* key) const;

  // The name of the settings file in metadata/ that the manifest lists under `configs`, or an empty text.
  const char* settings_file() const { return settings_file_; }

  // Whether the graph, with this shape of an input, still computes what the model that nnc packaged would.
  bool allows_shape(size_t input, const Shape& shape, Error& error) const;

  bool find(const char* name, File& file, Error& error) { return archive_.find(name, file, error); }
  bool read(const char* name, File& file, Error& error, uint64_t largest = UINT64_MAX);

 private:
  bool read_contents(Error& error);

  Heap heap_;
  Archive archive_;
  Model model_;
  Json own_;
  const char* settings_file_ = "";
  bool is_written_by_nnc_ = false;
};

// `checksum` is the manifest's. A package need not have one.
bool require_checksum(const File& file, const Json& checksum, const char* way_out, Error& error);

}  // namespace nnc::rt
