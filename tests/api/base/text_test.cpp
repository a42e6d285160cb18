#include "base/text.hpp"

#include <gmock/gmock.h>

namespace tonnage {
namespace {

// The expected texts are what Python's bytes.decode(errors="backslashreplace") gives.
TEST(Text, OnlyBrokenUtf8IsEscaped) {
  EXPECT_EQ(ValidUtf8("caf\xc3\xa9\n\xf0\x9f\x98\x80"), "caf\xc3\xa9\n\xf0\x9f\x98\x80");
  EXPECT_EQ(ValidUtf8("caf\xe9"), R"(caf\xe9)");
  EXPECT_EQ(ValidUtf8("\xed\xa0\x80"), R"(\xed\xa0\x80)");
  EXPECT_EQ(ValidUtf8("\xe0\x80\xaf \xc0\xaf"), R"(\xe0\x80\xaf \xc0\xaf)");
  EXPECT_EQ(ValidUtf8("\xf4\x90\x80\x80"), R"(\xf4\x90\x80\x80)");
  EXPECT_EQ(ValidUtf8("\xe2\x82"), R"(\xe2\x82)");
}

TEST(Text, ControlCharactersAreNotPrintable) {
  EXPECT_EQ(Printable("a\x1b[2J\x7f\xc2\x9b \xc2\xa0~"), "a\\x1b[2J\\x7f\\xc2\\x9b \xc2\xa0~");
}

}  // namespace
}  // namespace tonnage
