#include "package/json.h"

#include <stdio.h>
#include <stdlib.h>

#include "package/bytes.h"

namespace nnc::rt {
namespace {

constexpr int kDeepest = 64;
constexpr Json kAbsent;

char* put_utf8(uint32_t code, char* out) {
  const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  *out++ = char(more ? 0xff80 >> more | code >> 6 * more : code);
  for (int k = more - 1; k >= 0; --k) *out++ = char(0x80 | (code >> 6 * k & 0x3f));
  return out;
}

class Parser {
 public:
  Parser(Bytes text, Heap& heap, Error& error) : text_(text), heap_(heap), error_(error) {}

  bool document(Json& root) {
    take("\xef\xbb\xbf");
    return value(root, 0) && (at_ == text_.size || expected("the end"));
  }

 private:
  int peek() const { return at_ < text_.size ? text_[at_] : -1; }
  bool at_digit() const { return peek() >= '0' && peek() <= '9'; }
  bool expected(const char* what) { return error_.invalid("it is not JSON: expected %s at byte %zu", what, at_); }

  bool take(const char* word) {
    const size_t length = strlen(word);
    if (!holds(text_, at_, length) || memcmp(text_.data + at_, word, length) != 0) return false;
    return at_ += length, true;
  }

  void skip_space() {
    while (peek() == ' ' || peek() == '\n' || peek() == '\r' || peek() == '\t') ++at_;
  }

  bool value(Json& json, int depth) {
    skip_space();
    if (take("null")) {
      json.kind = Json::kNull;
    } else if ((json.number = take("true")) || take("false")) {
      json.kind = Json::kBool;
    } else if (peek() == '[' || peek() == '{') {
      json.kind = text_[at_++] == '[' ? Json::kArray : Json::kObject;
      if (!members(json, depth + 1)) return false;
    } else {
      json.kind = peek() == '"' ? Json::kString : Json::kNumber;
      if (!(json.kind == Json::kString ? string(json.text) : number(json.number))) return false;
    }
    return skip_space(), true;
  }

  bool members(Json& json, int depth) {
    if (depth > kDeepest) return error_.invalid("its JSON is nested more than %d deep", kDeepest);
    const char* const end = json.kind == Json::kArray ? "]" : "}";
    if (skip_space(), take(end)) return true;
    List<Json> items;
    do {
      Json item;
      if (json.kind == Json::kObject) {
        if (skip_space(), !string(item.key)) return false;
        if (skip_space(), !take(":")) return expected(":");
      }
      if (!value(item, depth) || !items.add(item, heap_, error_)) return false;
    } while (take(","));
    json.items = {items.data, items.size};
    return take(end) || expected(end);
  }

  // strtod gets no decimal point, because it would want the locale's.
  bool number(double& result) {
    constexpr int kMostDigits = 40;
    char plain[kMostDigits + 32];
    int kept = 0;
    int64_t power = 0, exponent = 0;
    const auto digits = [&](bool is_fraction) {
      if (!at_digit()) return false;
      for (; at_digit(); ++at_) {
        power += (kept == kMostDigits) - is_fraction;
        if (kept < kMostDigits && (kept || peek() != '0')) plain[kept++] = char(peek());
      }
      return true;
    };
    const bool is_negative = take("-");
    if (!take("0") && !digits(false)) return expected("a value");
    if (take(".") && !digits(true)) return expected("a digit");
    if (take("e") || take("E")) {
      const int sign = take("-") ? -1 : (take("+"), 1);
      if (!at_digit()) return expected("a digit");
      while (at_digit()) exponent = smaller<int64_t>(exponent * 10 + (text_[at_++] - '0'), INT32_MAX);
      exponent *= sign;
    }
    snprintf(plain + kept, sizeof plain - size_t(kept), "e%lld", static_cast<long long>(power + exponent));
    result = (is_negative ? -1 : 1) * strtod(plain, nullptr);
    return true;
  }

  bool string(const char*& result) {
    if (!take("\"")) return expected("a string");
    size_t end = at_;
    while (end < text_.size && text_[end] != '"') end += 1 + (text_[end] == '\\');
    char* out = heap_.array<char>(end - at_ + 1, error_).data;  // Escapes only shrink.
    if (!(result = out)) return false;
    while (at_ < end) {
      if (peek() < ' ') return expected("\"");
      uint32_t code = 0;
      if (!take("\\")) {
        *out++ = char(text_[at_++]);
      } else if (escape(code)) {
        out = put_utf8(code, out);
      } else {
        return expected("an escaped character other than zero");
      }
    }
    return take("\"") || expected("\"");
  }

  bool escape(uint32_t& code) {
    static constexpr char kLetters[] = "\"\\/bfnrt", kMeanings[] = "\"\\/\b\f\n\r\t";
    if (const char* const letter = peek() > 0 ? strchr(kLetters, peek()) : nullptr) {
      return ++at_, code = uint32_t(kMeanings[letter - kLetters]), true;
    }
    if (!take("u") || !hexadecimal(code) || code == 0) return false;
    const size_t after = at_;
    if (uint32_t low = 0; code >> 10 == 0x36 && take("\\u") && hexadecimal(low) && low >> 10 == 0x37) {
      code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
    } else {
      at_ = after;
    }
    return true;
  }

  bool hexadecimal(uint32_t& code) {
    for (int k = 0; k < 4; ++k, ++at_) {
      const int letter = peek() | 0x20;
      if (!at_digit() && (letter < 'a' || letter > 'f')) return false;
      code = code << 4 | uint32_t(at_digit() ? peek() - '0' : letter - 'a' + 10);
    }
    return true;
  }

  Bytes text_;
  Heap& heap_;
  Error& error_;
  size_t at_ = 0;
};

}  // namespace

const Json& Json::operator[](const char* name) const {
  for (size_t k = kind == kObject ? items.size : 0; k-- > 0;) {
    if (strcmp(items[k].key, name) == 0) return items[k];
  }
  return rt::kAbsent;
}

const Json* parse_json(Bytes text, Heap& heap, Error& error) {
  Json* const root = heap.make<Json>(error);
  return root && Parser(text, heap, error).document(*root) ? root : nullptr;
}

}  // namespace nnc::rt
