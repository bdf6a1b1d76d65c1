// Fails unless the session's section is open to this user and to nobody else.
#include "support.h"
#include <aclapi.h>

int main(void) {
    HANDLE section = OpenFileMappingA(READ_CONTROL, FALSE, getenv("CUTRACE_SESSION")), token;
    ACL *list;
    PSECURITY_DESCRIPTOR descriptor;
    ACCESS_ALLOWED_ACE *entry;
    TOKEN_USER user[16];
    OK(GetSecurityInfo(section, SE_KERNEL_OBJECT, DACL_SECURITY_INFORMATION, 0, 0, &list, 0, &descriptor));
    CHECK(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token) && GetTokenInformation(token, TokenUser, user, sizeof user, &(DWORD){0}));
    CHECK(list && list->AceCount == 1 && GetAce(list, 0, (void **)&entry));
    CHECK(entry->Header.AceType == ACCESS_ALLOWED_ACE_TYPE && EqualSid(&entry->SidStart, user->User.Sid));
}
