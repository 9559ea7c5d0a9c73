// A shared library from a package. Opening it runs its code.
#pragma once

#include "package/package.h"

namespace nnc::rt {

class Library {
 public:
  Library() = default;
  Library(const Library&) = delete;
  ~Library() { close(); }

  // `entry` is its object in the manifest. It is `unsupported` if it does not suit this device.
  bool open(Package& package, const Json& entry, Error& error);
  void close();
  bool is_open() const { return handle_; }

  template <class Function>
  bool find(Function*& function, const char* prefix, const char* name, Error& error) const {
    return (function = reinterpret_cast<Function*>(symbol(prefix, name, error)));
  }

 private:
  void* symbol(const char* prefix, const char* name, Error& error) const;

  void* handle_ = nullptr;
};

}  // namespace nnc::rt
