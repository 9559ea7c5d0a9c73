// What runs a session's model at one set of input shapes: a compiled artifact, or else a plan of the graph.
#pragma once

#include "base/owned.h"
#include "gpu/offload.h"
#include "nnfw/artifact.h"
#include "nnfw/config.h"
#include "nnfw/packaged.h"
#include "nnfw/ports.h"
#include "nnfw/registered.h"

namespace nnc::rt {

class Engine {
 public:
  Engine(Package& package, const Config& config)
      : package_(package), config_(config), kernels_{package, config.code != Config::Code::kAllowed} {}

  // Reads the inputs' shapes, and sets the outputs'. After a failure the engine can only be destroyed.
  bool prepare(const Ports& ports, Span<const Registration> registered, Error& error);

  bool run(const Ports& ports, Error& error);
  void reset() { artifact() ? artifact_.reset() : plan_.reset(); }
  const char* artifact() const { return artifact_.path(); }

 private:
  bool define_custom_operators(Span<const Registration> registered, Error& error);
  Span<const char* const> artifact_backends() const;
  const char* obstacle_to_artifacts() const;
  bool plan_without_consent(const Ports& ports, Error& error);
  bool read_profiles(List<PackagedProfile>& profiles, Error& error);
  bool plan_graph(const Ports& ports, Error& error);

  Package& package_;
  const Config config_;
  bool is_resized_ = false, uses_registered_ = false;
  Heap heap_;
  List<CustomOperator> customs_;
  Artifact artifact_;
  PackagedKernels kernels_;
  Owned<GpuOffload> offload_;
  Plan plan_;
};

}  // namespace nnc::rt
