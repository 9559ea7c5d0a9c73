#include "plan/control.h"

#include "plan/plan.h"

namespace nnc::rt {
namespace {

// The context of an inferred layer.
struct Control : Step {
  Program* bodies[2] = {};

  virtual bool prepare(Heap&, Error&) { return true; }
};

bool same_kind(const Tensor& a, const Tensor& b, Error& error) {
  if (a.type == b.type && a.quantization == b.quantization) return true;
  return error.invalid("'%s' and '%s' differ in their type or quantization", a.name, b.name);
}

bool same_tensors(Span<Tensor*> a, Span<Tensor*> b, Error& error) {
  if (a.size != b.size) return error.invalid("%zu values are passed where %zu are expected", a.size, b.size);
  for (size_t k = 0; k < a.size; ++k) {
    if (!same_kind(*a[k], *b[k], error)) return false;
    if (a[k]->shape == b[k]->shape) continue;
    return error.unsupported("'%s' is %s and '%s' is %s, but shapes cannot change while the model runs", a[k]->name,
                             a[k]->shape.text().chars, b[k]->name, b[k]->shape.text().chars);
  }
  return true;
}

bool is_condition(Span<Tensor*> tensors, Error& error) {
  if (tensors.size == 1 && tensors[0]->type == Type::kBool && tensors[0]->elements() == 1) return true;
  return error.invalid("its condition is not one bool");
}

const Graph* graph_at(const Shared& shared, int index) {
  return index >= 0 && size_t(index) < shared.model->graphs.size ? &shared.model->graphs[index] : nullptr;
}

bool hands_back(const Graph& body, size_t k) {
  return k < body.inputs.size && k < body.outputs.size && body.inputs[k] == body.outputs[k];
}

// Constant arguments are constants of the body too, unless `loop` changes them.
Program* infer_body(Shared& shared, int index, Span<Tensor*> arguments, const Graph* loop, Error& error) {
  const Graph* const graph = graph_at(shared, index);
  const Span<Binding> bindings = shared.heap.array<Binding>(arguments.size, error);
  if (!bindings.data) return nullptr;
  for (size_t k = 0; k < arguments.size; ++k) {
    if (!arguments[k]) return error.invalid("its inputs cannot be omitted"), nullptr;
    if (graph && k < graph->inputs.size && graph->tensors[graph->inputs[k]].type != arguments[k]->type) {
      return error.invalid("subgraph %d does not take the type of '%s'", index, arguments[k]->name), nullptr;
    }
    const bool is_fixed = arguments[k]->is_constant() && (!loop || hands_back(*loop, k));
    bindings[k] = {arguments[k]->shape, is_fixed ? arguments[k]->memory : nullptr};
  }
  Program* const body = infer_program(shared, index, bindings, error);
  return body && same_tensors(body->inputs, arguments, error) ? body : nullptr;
}

bool take_shapes(Layer& layer, Span<Tensor*> results, Error& error) {
  for (size_t k = 0; k < smaller(results.size, layer.outputs.size); ++k) layer.output(k).shape = results[k]->shape;
  return same_tensors(layer.outputs, results, error);
}

template <class Kind>
Kind* become(Layer& layer, Heap& heap, Error& error) {
  Kind* const control = heap.make<Kind>(error);
  layer.context = static_cast<Control*>(control), layer.is_impure = true;
  return control;
}

struct Branch : Control {
  static bool infer(Layer& layer, Heap& heap, Error& error) {
    Shared& shared = *static_cast<Shared*>(layer.context);
    Branch* const self = become<Branch>(layer, heap, error);
    if (!self || !is_condition({layer.inputs.data, 1}, error)) return false;
    const Span<Tensor*> arguments = {layer.inputs.data + 1, layer.inputs.size - 1};
    for (int k = 0; k < 2; ++k) {
      if (!(self->bodies[k] = infer_body(shared, layer.options.subgraphs[k], arguments, nullptr, error))) return false;
    }
    return take_shapes(layer, self->bodies[0]->outputs, error) &&
           same_tensors(self->bodies[1]->outputs, layer.outputs, error);
  }

  bool run(Workers& workers, Error& error) override {
    Program& body = *bodies[*layer->input().data<uint8_t>() ? 0 : 1];
    for (size_t k = 0; k < body.inputs.size; ++k) body.set_input(k, layer->input(k + 1).data());
    for (size_t k = 0; k < body.outputs.size; ++k) body.set_output(k, layer->output(k).data());
    return body.run(workers, error);
  }
};

// A value that changes alternates between the layer's output and a spare buffer. The others stay in their input.
struct Loop : Control {
  struct Carried {
    void* now;
    void* spare;
  };
  Span<Carried> values;

  static bool infer(Layer& layer, Heap& heap, Error& error) {
    Shared& shared = *static_cast<Shared*>(layer.context);
    Loop* const self = become<Loop>(layer, heap, error);
    const Graph* const body = graph_at(shared, layer.options.subgraphs[1]);
    if (!self || !body) return error.invalid("there is no subgraph %d", layer.options.subgraphs[1]);
    for (int k = 0; k < 2; ++k) {
      if (!(self->bodies[k] = infer_body(shared, layer.options.subgraphs[k], layer.inputs, body, error))) return false;
    }
    return is_condition(self->bodies[0]->outputs, error) &&
           same_tensors(self->bodies[1]->outputs, layer.inputs, error) && take_shapes(layer, layer.inputs, error);
  }

  bool prepare(Heap& heap, Error& error) override {
    values = heap.array<Carried>(layer->inputs.size, error);
    for (size_t k = 0; k < values.size; ++k) {
      if (bodies[1]->inputs[k] == bodies[1]->outputs[k]) continue;
      if (!(values[k].spare = heap.bytes(layer->input(k).bytes(), error))) return false;
    }
    return values.data;
  }

  bool run(Workers& workers, Error& error) override {
    Program &condition = *bodies[0], &body = *bodies[1];
    uint8_t goes_on = 0;
    condition.set_output(0, &goes_on);
    for (size_t k = 0; k < values.size; ++k) values[k].now = layer->input(k).data();
    for ([[maybe_unused]] uint64_t round = 0;; ++round) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION  // A loop may honestly never end.
      if (round == 8) return error.invalid("the loop is too long to fuzz");
#endif
      for (size_t k = 0; k < values.size; ++k) condition.set_input(k, values[k].now);
      if (!condition.run(workers, error)) return false;
      if (!goes_on) break;
      for (size_t k = 0; k < values.size; ++k) {
        Carried& value = values[k];
        body.set_input(k, value.now);
        if (value.spare) value.now = value.now == value.spare ? layer->output(k).data() : value.spare;
        body.set_output(k, value.now);
      }
      if (!body.run(workers, error)) return false;
    }
    for (size_t k = 0; k < values.size; ++k) {
      if (layer->output(k).users) copy_bytes(layer->output(k).data(), values[k].now, layer->output(k).bytes());
    }
    return true;
  }
};

struct Once : Control {
  bool done = false;

  static bool infer(Layer& layer, Heap& heap, Error& error) {
    Shared& shared = *static_cast<Shared*>(layer.context);
    Once* const self = become<Once>(layer, heap, error);
    return self && (self->bodies[0] = infer_body(shared, layer.options.subgraphs[0], {}, nullptr, error)) &&
           same_tensors(self->bodies[0]->outputs, {}, error) && shared.once_flags.add(&self->done, heap, error);
  }

  bool run(Workers& workers, Error& error) override { return done || (done = bodies[0]->run(workers, error)); }
};

constexpr Operator kWithBodies[] = {
    {Op::IF, 1, Operator::kAny, Operator::kAny, Branch::infer, nullptr},
    {Op::WHILE, 0, Operator::kAny, Operator::kAny, Loop::infer, nullptr},
    {Op::CALL_ONCE, 0, 0, 0, Once::infer, nullptr},
};

}  // namespace

const Operator* find_control_operator(Op op) {
  const Span<const Operator> tables[] = {kWithBodies, resource_operators()};
  for (const Span<const Operator>& table : tables) {
    for (const Operator& each : table) {
      if (each.op == op) return &each;
    }
  }
  return nullptr;
}

Step* control_step(Layer& layer, Error& error) {
  Control& control = *static_cast<Control*>(layer.context);
  control.layer = &layer;
  for (Program* body : control.bodies) {
    if (body && !prepare_program(*body, nullptr, error)) return nullptr;
  }
  return control.prepare(control.bodies[0]->shared.heap, error) ? &control : nullptr;
}

}  // namespace nnc::rt
